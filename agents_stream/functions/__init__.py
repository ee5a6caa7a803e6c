"""Users' Python functions, which tools, checks and evaluators name as `module:name`."""
