"""A small shop that speaks the Personal Agent Protocol. It imports nothing of Housekey, and no JOSE library."""
