"""Stands between a model's server and its SDK, and turns the stream that came into the one that the SDK expects."""
