"""The profiles of a job's ranks, read together."""
