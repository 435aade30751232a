"""Comparing two programs by running both, in pairs of processes."""
