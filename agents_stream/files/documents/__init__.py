"""Reads documents as pages of plain text, and cuts those into passages."""

from agents_stream.files.documents.formats import reader_version, suffixes
from agents_stream.files.documents.limits import TextTooLong
from agents_stream.files.documents.page import Page
from agents_stream.files.documents.passages import split
from agents_stream.files.documents.process import read_document

__all__ = ["Page", "TextTooLong", "read_document", "reader_version", "split", "suffixes"]
