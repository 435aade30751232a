"""Finds regressions between two sets of results."""
