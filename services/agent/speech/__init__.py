"""Turns recordings into text, in a sandbox."""
