"""Web Push, to the browsers that a user has switched it on in."""
