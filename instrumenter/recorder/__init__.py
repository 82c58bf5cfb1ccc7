"""Runs a recording: installs the plans, reads the agent's memory, and keeps the profile up to date."""
