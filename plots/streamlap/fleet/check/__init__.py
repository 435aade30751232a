"""Judging a folder of runs."""
