"""Linux executables and libraries, and where their debug files are."""
