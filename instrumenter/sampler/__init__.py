"""Samples the stacks of a running program from outside, and sums them into the profile's totals."""
