"""The Personal Agent Protocol, version 1.0, as the personal agent. docs/poppy.md goes through its requirements."""
