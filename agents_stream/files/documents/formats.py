"""Works out a document's format, and hands it to that format's reader."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from agents_stream.core import plugins
from agents_stream.core.errors import FileError
from agents_stream.core.jsonio import well_formed
from agents_stream.core.plugins import Plugin, PluginError
from agents_stream.core.wording import clip, describe
from agents_stream.files.documents.html import read_html
from agents_stream.files.documents.limits import Budget, TextTooLong
from agents_stream.files.documents.office import read_office
from agents_stream.files.documents.page import Page
from agents_stream.files.documents.pdf import read_pdf
from agents_stream.files.documents.tables import read_csv
from agents_stream.files.documents.text import read_json, read_markdown, read_text

TEXT_VERSION = 3
"""Raise it when a reader's text changes, so that `index build` reads every file again."""

Reader = Callable[[bytes, str, Budget], list[Page]]

_READERS: dict[str, Reader] = {
    ".pdf": read_pdf,
    **dict.fromkeys((".docx", ".xlsx", ".xlsm"), read_office),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    **dict.fromkeys((".md", ".markdown", ".mdx"), read_markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), read_text),
    **dict.fromkeys((".csv", ".tsv"), read_csv),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
}

_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\xad\ufeff]")
_LINE_ENDS = re.compile("\r\n|[\r\x0b\x0c]")


class DocumentFormat(ABC):
    """The base class of a format plugin. Its entry point is named for the suffix, as in `eml`."""

    @abstractmethod
    def read(self, data: bytes, name: str) -> Iterable[Page]:
        """Return or yield the file's pages. Raise FileError if the file is at fault."""


def suffixes() -> set[str]:
    """The suffixes that have a reader, built in or from a plugin."""
    return {*_READERS, *(f".{name}" for name in plugins.installed("format"))}


def plugin_for(name: str) -> Plugin | None:
    """The plugin that reads a file of this name, if any. Raises FileError if several would."""
    if (suffix := PurePosixPath(name).suffix.lower()) in _READERS or not suffix:
        return None
    try:
        return plugins.find(suffix[1:], "format")
    except PluginError as error:
        raise FileError(f"{name} can't be read: {error}.") from None


def reader_version(name: str) -> str:
    """A value that changes when this file's reader does, so that an index reads it again."""
    plugin = plugin_for(name)
    return f"{TEXT_VERSION}" + (f".{plugin.distribution}-{plugin.version}" if plugin else "")


def clash_note(name: str) -> str:
    """A sentence to add to a built-in reader's error, if a plugin claims the same suffix."""
    suffix = PurePosixPath(name).suffix.lower()
    shadowed = plugins.installed("format").get(suffix[1:]) if suffix in _READERS else None
    return f" Note that {shadowed[0].clash()}." if shadowed else ""


def extract(data: bytes, name: str, max_chars: int) -> list[Page]:
    """Read the pages here, with no limit on memory or time. Raises FileError and MemoryError."""
    try:
        pages = _reader(data, name)(data, name, Budget(name, max_chars))
    except (FileError, MemoryError):
        raise
    except Exception as error:  # parsers fail on damaged files in every way there is
        raise FileError(
            f"{name} is damaged and can't be read ({clip(describe(error), 200)}). "
            "Open it in the program that made it, and save it again."
        ) from None
    tidied = [replace(p, text=_tidy(p.text), section=_tidy(p.section)) for p in pages]
    # Readers count only the text that can outgrow the file.
    Budget(name, max_chars).check(sum(len(page.text) for page in tidied))
    return [page for page in tidied if page.text]


def _reader(data: bytes, name: str) -> Reader:
    """Choose by content before suffix, since downloads and exports often have a wrong suffix."""
    # But a plugin's format may be a ZIP archive, as Office's are.
    if plugin := plugin_for(name):
        return partial(_read_with_plugin, plugin)
    if data.startswith(b"%PDF-"):
        return read_pdf
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_office
    if reader := _READERS.get(PurePosixPath(name).suffix.lower()):
        return reader
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)", data):
        return read_html
    return read_text


def _read_with_plugin(plugin: Plugin, data: bytes, name: str, budget: Budget) -> list[Page]:
    pages = []
    try:
        for page in plugin.load(DocumentFormat)().read(data, name):  # type: ignore[type-abstract]
            plugins.expect(page, Page, "a Page")
            text = budget.spend(plugins.expect(page.text, str, "text"))
            number = None if page.number is None else int(page.number)
            pages.append(Page(text, number, plugins.expect(page.section, str, "text")))
    except (TextTooLong, MemoryError):
        raise
    except PluginError as error:
        raise FileError(f"{name} can't be read: {error}.") from None
    except FileError as error:
        raise FileError(str(error)) from None  # the parent shouldn't have to import a subclass
    except (Exception, SystemExit) as error:
        raise FileError(
            f"{name} can't be read: {plugin} failed ({plugins.cause_of(error)}). If the file "
            f"isn't damaged, report it to the authors of {plugin.distribution}."
        ) from None
    return pages


def _tidy(text: str) -> str:
    return _CONTROLS.sub("", _LINE_ENDS.sub("\n", well_formed(text))).strip()
