"""Sampling on a Windows host."""
