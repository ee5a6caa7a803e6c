"""Reads a YAML file as JSON for the page, and saves the page's edits back to it."""

import codecs
import shutil
import uuid
from pathlib import Path

from agents_stream.core.errors import FileError, FlowError
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.flow.document import Document
from agents_stream.flow.pasted import mend_pasted
from agents_stream.studio.editing.anchors import follow_anchors
from agents_stream.studio.editing.credentials import CredentialRedactor, keyed_hash
from agents_stream.studio.editing.origins import Key, same
from agents_stream.studio.editing.positions import parse_positions
from agents_stream.studio.editing.rewrite import rewrite
from agents_stream.studio.errors import Conflict


def revision_of(data: bytes) -> str:
    return keyed_hash(data)[:16]


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"Can't read {path}: {error.strerror}. Check the path.") from None


class EditableFile:
    """A snapshot of a YAML file, to which an edit can be applied if the file hasn't changed."""

    def __init__(
        self, path: Path, *, is_data: bool = False, marks: dict[str, Json] | None = None
    ) -> None:
        """Raises FileError if the file can't be read, and FlowError if it is not valid YAML.

        Snapshots that share `marks` know each other's credentials, so that undo can restore one.
        """
        self.path = path
        self._data = read_bytes(path)
        self.revision = revision_of(self._data)
        self._encoding = _encoding_of(self._data)
        try:
            self.text = mend_pasted(self._data.decode(self._encoding).replace("\r\n", "\n"))
        except UnicodeError:
            raise FileError(f"{path} is not UTF-8. Save it as UTF-8.") from None
        self._content = self._parse(self.text)
        self._redactor = CredentialRedactor(self._content, is_data=is_data, marks=marks)

    @property
    def shown(self) -> Json:
        """The content as written, with no variable filled in, and a mark for each credential."""
        return self._redactor.shown

    def draft(self, revision: str, content: Json) -> str:
        """Return the file's text, rewritten to hold `content`. Raises Conflict or FileError."""
        self._check(revision, self.revision)
        if not content or type(content) is not type(self._content):
            raise FileError(f"That would leave nothing of {self.path}. Edit it in an editor.")
        wanted = follow_anchors(self.text, self._content, self._redactor.restore(content))
        text = rewrite(self.text, self._content, wanted)
        try:
            missed = _first_difference(wanted, self._parse(text))
        except FlowError:
            missed = _first_difference(wanted, self._content) or []
        if missed is not None:
            raise FileError(self._unwritable(missed))
        return text

    def save(self, revision: str, content: Json) -> None:
        """Write the draft atomically. Raises Conflict if the file is no longer at `revision`."""
        text = self.draft(revision, content)
        if "\r\n" in self._data.decode(self._encoding):
            text = text.replace("\n", "\r\n")
        target = self.path.resolve()
        part = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
        try:
            part.touch(0o600)
            part.write_bytes(text.encode(self._encoding))
            shutil.copymode(target, part)
            self._check(revision, revision_of(read_bytes(target)))
            part.replace(target)
        except OSError as error:
            raise FileError(
                f"Can't write {self.path}: {error.strerror}. Its folder must be writable."
            ) from None
        finally:
            part.unlink(missing_ok=True)

    def _unwritable(self, path: list[Key]) -> str:
        node, anchor = parse_positions(self.text), None
        for key in path:
            entries = {entry.key: entry.value for entry in node.entries}
            node = entries.get(key) or entries.get("<<") or node
            anchor = node.alias or node.anchor or anchor
        line = self.text.count("\n", 0, node.start) + 1
        cause, fix = "has a YAML layout that can't be kept", "Write it there as plain `key: value`"
        if anchor:
            cause, fix = f"is shared through the YAML anchor &{anchor}", "Write it out there"
        return (
            f"The change to {'.'.join(map(str, path)) or 'the file'} can't be written: line {line} "
            f"of {self.path} {cause}. {fix} with a text editor, or undo the change."
        )

    def _check(self, revision: str, current: str) -> None:
        if revision != current:
            raise Conflict(
                f"{self.path} has changed on disk since it was opened, and was not overwritten. "
                "Reload it, and make the change again."
            )

    def _parse(self, text: str) -> Json:
        document = Document(self.path, None, text)
        # A repeated key or a bare {{ }} has no place in plain data, so saving would lose it.
        if document.errors:
            raise FlowError([document.problem(*error) for error in document.errors])
        return decode(encode(document.root))


def _encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def _first_difference(wanted: Json, got: Json) -> list[Key] | None:
    """Return the path to a value that differs, or None. `<<` changes the order of keys."""
    if same(got, wanted):
        return None
    if isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        wanted, got = dict(enumerate(wanted)), dict(enumerate(got))
    if not (isinstance(wanted, dict) and isinstance(got, dict)):
        return []
    for key in wanted | got:
        if (path := _first_difference(wanted.get(key, ...), got.get(key, ...))) is not None:
            return [key, *path]
    return None
