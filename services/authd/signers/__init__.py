"""Signatures that a request gets after its verdict, made with keys that no sandbox sees."""
