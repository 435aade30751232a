"""Why streams did not overlap, from any program's profile."""
