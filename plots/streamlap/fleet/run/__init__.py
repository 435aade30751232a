"""Measuring a fleet. What runs on a node needs only the standard library."""
