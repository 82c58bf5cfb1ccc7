"""The last step: the machine code of the clones, their probes and the patches."""
