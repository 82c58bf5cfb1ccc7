"""Samples of a Linux process, which may be a Windows program under Wine."""
