"""Reads the agent's memory, and turns it into rows of the profile."""
