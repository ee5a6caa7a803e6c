"""Limits on reading one document, since a small file can expand enormously."""

from collections.abc import Iterable

from agents_stream.core.errors import FileError

_MB = 1_000_000


def max_chars_of(size: int) -> int:
    """Returns the text limit for a file of `size` bytes. It allows for repeated table headers."""
    return 20_000_000 + 5 * size


def max_memory_of(size: int) -> int:
    return 600 * _MB + 30 * size


def max_seconds_of(size: int) -> float:
    """Returns the limit in CPU seconds, so that a busy machine refuses no more files."""
    return 20 + 10 * size / _MB


class TextTooLong(FileError):
    """The document has more characters than were allowed. The rest was not read."""


class Budget:
    """Counts a document's text as it is extracted. Methods raise TextTooLong."""

    def __init__(self, name: str, max_chars: int) -> None:
        self._name = name
        self._max_chars = max_chars
        self._spent = 0

    def check(self, chars: int) -> None:
        """Raises TextTooLong unless there is room for this many more characters."""
        if self._spent + chars > self._max_chars:
            raise TextTooLong(
                f"{self._name} holds over {self._max_chars:,} characters of text. Split it."
            )

    def spend(self, text: str) -> str:
        """Counts the text against the limit, and returns it."""
        self.check(len(text))
        self._spent += len(text)
        return text

    def join(self, separator: str, texts: Iterable[str]) -> str:
        return separator.join(map(self.spend, texts))
