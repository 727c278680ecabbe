"""One file for each provider of mail, and what they share."""
