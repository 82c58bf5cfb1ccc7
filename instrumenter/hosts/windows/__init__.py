"""Windows programs, by the Windows API: called directly on Windows, and through a launcher under Wine."""
