"""Telegram, Slack and email. `app.py` is what each of them implements."""
