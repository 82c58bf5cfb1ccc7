"""Windows programs on Linux, under Wine."""
