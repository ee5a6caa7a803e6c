"""A flow's definition: reading its file, its settings and graph, and checking them."""
