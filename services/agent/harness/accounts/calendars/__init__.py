"""One file for each provider of calendars, and what they share."""
