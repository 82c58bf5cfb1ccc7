"""Reads the top-level agent/ folder, which holds what runs inside the program."""
