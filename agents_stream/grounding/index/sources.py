"""Lists and reads the documents in a folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from agents_stream.core.errors import FileError
from agents_stream.files.documents import suffixes

MAX_FILE_BYTES = 256 * 1024 * 1024
# Hidden files, Office's lock files, and what macOS adds to an archive.
_CLUTTER = (".", "~$", "__MACOSX")


@dataclass
class Listing:
    """A folder's documents, its files of other kinds, and what could not be listed."""

    documents: dict[str, Path] = field(default_factory=dict)
    """The documents, keyed by their path within the folder."""
    others: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def list_documents(folder: Path) -> Listing:
    if not folder.is_dir():
        cause = "is not a folder" if folder.exists() else "does not exist"
        raise FileError(f"{folder} {cause}. Give the folder that holds the documents.")
    listing, readable = Listing(), suffixes()

    def refused(error: OSError) -> None:
        listing.problems.append(str(_unreadable(error.filename, error)))

    for parent, folders, files in os.walk(folder, onerror=refused):
        folders[:] = sorted(name for name in folders if not name.startswith(_CLUTTER))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for name in sorted([*files, *links]):
            path = Path(parent, name)
            source = os.fsencode(path.relative_to(folder)).decode(errors="backslashreplace")
            if name in links:
                listing.problems.append(f"{source} links to a folder. Copy its files here.")
            elif name.startswith(_CLUTTER):
                continue
            elif path.suffix.lower() in readable:
                listing.documents[source] = path
            else:
                listing.others.append(source)
    return listing


def read_source(path: Path, source: str) -> bytes:
    """Returns a file's bytes. Raises FileError if it is unreadable, too large or a device."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise FileError(f"{source} is a pipe or a device. Save its content as a file.")
        if size > MAX_FILE_BYTES:
            raise FileError(f"{source} has {size:,} bytes, over {MAX_FILE_BYTES:,}. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise _unreadable(source, error) from None


def _unreadable(source: str, error: OSError) -> FileError:
    return FileError(f"{source} can't be read: {error.strerror}. Check its rights or its link.")
