"""Starting and reaching programs, and getting the agent into them: one implementation for each system."""
