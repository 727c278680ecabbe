"""The owner's mail and calendars, alike on every provider. Each request passes the proxy like any other."""
