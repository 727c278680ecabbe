"""Documents, as parts. Each library is imported only for its kind."""
