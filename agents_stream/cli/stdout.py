"""Turns any failed write to stdout into a StdoutError, whichever code made the write."""

import io
import os
import sys
from typing import Any

from agents_stream.core.errors import FileError


class StdoutError(FileError):
    """A write to stdout failed, for example on a full disk or a closed pipe."""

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
    """Replaces `sys.stdout` with a stream whose failed writes raise StdoutError."""
    old = sys.stdout
    if old is None:
        # stdout was closed. Occupy descriptor 1, read-only, so that no other file is given it.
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
    """Flushes stdout. On StdoutError it drops the rest, which Python would retry at exit."""
    try:
        sys.stdout.flush()
    except StdoutError:
        discard(1)
        raise


def discard(descriptor: int) -> None:
    """Redirects a file descriptor to the null device."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
