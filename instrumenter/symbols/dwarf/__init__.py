"""Reads DWARF 2 to 5 from named sections, whichever container they came from."""
