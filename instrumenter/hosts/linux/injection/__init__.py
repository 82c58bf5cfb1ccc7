"""Gets the agent into a Linux process. installation.py leads through the steps."""
