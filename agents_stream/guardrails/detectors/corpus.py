"""Reads the works that a user wants to protect."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import decode
from agents_stream.guardrails.detectors.fingerprints import FingerprintIndex, fingerprints
from agents_stream.guardrails.detectors.folding import fold

LICENCES = Path(__file__).parent / "data" / "licences.npz"
# A work with fewer fingerprints would match by chance.
FEWEST_PRINTS = 5
_DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".epub", ".pptx")


def index_corpus(path: Path) -> FingerprintIndex:
    """Indexes the works in a file or folder. Raises SetupError if there are none to use."""
    if not path.exists():
        raise SetupError(
            f"The corpus {path} does not exist. Give a text file, or a folder of them."
        )
    works = {name: fingerprints(fold(text).text) for name, text in _works(path)}
    works = {name: prints for name, prints in works.items() if len(prints) >= FEWEST_PRINTS}
    if not works:
        raise SetupError(
            f"The corpus {path} has no text of 8 words or more. Put the works there as text files."
        )
    return FingerprintIndex.of(works)


def _works(root: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        name = path.relative_to(root if root.is_dir() else root.parent)
        if not path.is_file() or (path != root and any(part[0] == "." for part in name.parts)):
            continue
        if path.suffix == ".jsonl":
            yield from _rows(path, name.as_posix())
        else:
            yield name.as_posix(), _read(path)


def _rows(path: Path, name: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(_read(path).split("\n"), 1):
        if not line.strip():
            continue
        fix = 'Write each work on one line, as {"text": "..."}.'
        try:
            row = decode(line)
        except ValueError as error:
            raise SetupError(f"{path}, line {number}, is not JSON: {error}. {fix}") from None
        if not isinstance(row, dict) or not isinstance(row.get("text"), str):
            raise SetupError(f"{path}, line {number}, has no text. {fix}")
        yield f"{name}:{number}", row["text"]


def _read(path: Path) -> str:
    """Returns a file's text, or "" for a binary file such as an image."""
    if path.suffix.lower() in _DOCUMENTS:  # to skip one would leave it unprotected, unnoticed
        raise SetupError(f"{path} in the corpus is not plain text. Replace it with its text.")
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise SetupError(f"{path} can't be read: {error.strerror}. Allow it, or move it.") from None
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", "replace")
    try:
        return "" if b"\0" in raw else raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")
