"""Reads users' files: tables, documents, and references to them."""
