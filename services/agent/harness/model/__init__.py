"""Talks to models, over any of the three APIs. No module outside this package knows their formats."""
