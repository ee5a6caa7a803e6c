"""Makes a failed write to stdout an error of its own, whichever code made the write."""

import io
import os
import sys
from typing import Any

from agents_stream.core.errors import FileError


class StdoutError(FileError):
    def __init__(self, cause: OSError) -> None:
        super().__init__(
            f"Can't write to stdout: {cause.strerror or cause}. Send the output somewhere else."
        )
        self.is_closed_pipe = isinstance(cause, BrokenPipeError)


class _Stdout(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return os.write(self.fileno(), data)
        except OSError as error:
            raise StdoutError(error) from None


def guard() -> None:
    """From now on, a write to `sys.stdout` that fails raises StdoutError."""
    old = sys.stdout
    if old is None:
        # It was closed. A descriptor that takes no writes keeps any other file from its number.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)
    elif old is not sys.__stdout__:
        return  # whoever replaced it wants the output
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_Stdout(1, "w", closefd=False)),
        encoding=old.encoding if old else None,
        errors="backslashreplace" if not old or old.errors == "strict" else old.errors,
        line_buffering=True,
    )


def flush() -> None:
    """Raises StdoutError. What can't be written is dropped, or Python would try again at exit."""
    try:
        sys.stdout.flush()
    except StdoutError:
        discard(1)
        raise


def discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
