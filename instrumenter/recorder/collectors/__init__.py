"""The ways of measuring, behind one interface for the session."""
