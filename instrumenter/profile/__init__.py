"""Reads a stored profile, with nothing heavier than sqlite3."""
