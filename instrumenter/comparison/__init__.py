"""Compares two profiles, and tells a change from noise."""
