"""What runs inside the program: the Frida script, the probes' assembly and the C for their slow paths."""
