"""Writes to the program: puts the agent's clones and patches in, and takes them out again."""
