"""A module for each part of the console, with its routes in `PAGES`."""
