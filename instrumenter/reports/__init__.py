"""Turns a profile into answers: rows for machines, and pages for the terminal."""
