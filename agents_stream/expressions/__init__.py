"""JavaScript in a flow file: expressions, templates, and what they read."""
