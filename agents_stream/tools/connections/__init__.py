"""Named connections: HTTP APIs with their credentials and operations, and databases."""
