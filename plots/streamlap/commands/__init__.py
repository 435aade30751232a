"""One module a command. Each imports late what it needs, since pandas takes seconds to load."""
