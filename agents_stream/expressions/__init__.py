"""JavaScript in a flow file: expressions, templates, and the variables that they read."""
