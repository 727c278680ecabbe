"""Which links a run was given, and what following one could tell its host."""
