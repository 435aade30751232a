"""Measuring every GPU of a cluster (`run`), and naming the slow ones (`check`)."""
