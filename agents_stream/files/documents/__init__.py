"""Reads documents as pages of plain text, and cuts those into passages."""

from agents_stream.files.documents.formats import SUFFIXES, read_document
from agents_stream.files.documents.page import Page
from agents_stream.files.documents.passages import split

__all__ = ["SUFFIXES", "Page", "read_document", "split"]
