"""Linux programs: launched.py and attached.py, on top of ptrace/ and injection/."""
