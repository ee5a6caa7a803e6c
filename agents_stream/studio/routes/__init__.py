"""The routes of the HTTP API, with one file for each group."""
