"""Reads and writes users' files: tables, documents, and the stores that hold them."""
