"""A cluster under load, with many users. See `__main__.py`."""
