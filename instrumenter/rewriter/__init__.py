"""Bytes and ranges in, a plan of clones and patches out. Nothing here touches a process."""
