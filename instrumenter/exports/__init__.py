"""A profile in other tools' formats, and as an HTML report."""
