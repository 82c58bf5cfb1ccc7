"""Records one run. launch.py and attach.py are the ways in, and session.py leads through the steps."""
