"""Lets the page edit a YAML file as JSON, while its layout and credentials stay on the server."""
