"""The first step: what each function's code is, where control enters it, and where jumps fit."""
