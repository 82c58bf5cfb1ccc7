"""The one way from an address to a function and a line, for probes and samples alike."""
