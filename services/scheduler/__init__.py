"""Routines and what wakes them, goals, ideas and the feed."""
