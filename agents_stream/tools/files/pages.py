"""A file's text, in pieces of the size that guardrails and models are given."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from agents_stream.core.errors import FileError
from agents_stream.files.store import off_loop
from agents_stream.tools.files.base import File

if TYPE_CHECKING:
    from agents_stream.files.documents import Page


async def passages_of(file: File, passage_chars: int, max_chars: int | None = None) -> list["Page"]:
    """Raises FileError, which is TextTooLong if the whole text passes `max_chars`."""

    def read() -> list["Page"]:
        from agents_stream.files.documents import read_document, split

        return split(read_document(file.data, file.format_name, max_chars), passage_chars)

    passages = await off_loop(read)
    if not passages:
        raise FileError(f"{file.name} holds no text. If it is a scan, run it through OCR first.")
    return passages


def packed(sizes: Iterable[int], max_chars: int, fewest: int = 1) -> Iterator[slice]:
    """Runs of neighbours that fit together. Each but the last has at least `fewest`."""
    start = end = total = 0
    for size in sizes:
        if total + size > max_chars and end - start >= fewest:
            yield slice(start, end)
            start, total = end, 0
        end, total = end + 1, total + size
    if end > start:
        yield slice(start, end)
