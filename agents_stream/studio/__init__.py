"""The studio: an HTTP API and a web page to edit, run, debug and evaluate a flow."""
