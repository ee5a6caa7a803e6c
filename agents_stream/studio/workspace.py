"""The flow file that the studio has open: its current content, and its last valid version."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agents_stream.core.data import Data
from agents_stream.core.errors import FileError, FlowError, Problem
from agents_stream.core.fields import Schema
from agents_stream.core.hashes import fingerprint
from agents_stream.core.jsonio import Json
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.flow.loader import load_flow
from agents_stream.flow.outline import Outline, load_outline
from agents_stream.flow.setup_check import all_warnings
from agents_stream.studio.editing.file import EditableFile, read_bytes, revision_of
from agents_stream.studio.variables import variables

KEPT_REVISIONS = 20
# We can't tell which files a flow with errors depends on, so it is reloaded this often.
RETRY_SECONDS = 3


class Finding(Data):
    """One of `check`'s errors or warnings."""

    file: str
    line: int
    path: list[str | int]
    """The keys that lead to the problem. Empty if the problem is in another file."""
    message: str
    warning: bool

    @classmethod
    def of(cls, problem: Problem, file: Path) -> "Finding":
        path = problem.path if Path(problem.file) == file else ()
        message = problem.message.removeprefix(".".join(map(str, path)) + ": ")
        return cls(**vars(problem) | {"path": path, "message": message})


class CheckResult(Data):
    """What `check` finds in a flow."""

    version: str | None
    """The flow's version, or null while it has errors."""
    problems: list[Finding]
    outputs: dict[str, Schema]
    """The schema of each node's output, and of the event under `start`.

    Empty if there are errors.
    """


class FlowView(CheckResult):
    """The flow file's content, with what `check` finds in it."""

    name: str
    file: str
    revision: str
    """A hash of the file's bytes. A save must send it back."""
    content: Json
    """The YAML as JSON, with `${VAR}` as written and a `[secret …]` mark for each credential.
    Null if the file can't be parsed."""


class Workspace:
    """Loads, checks and saves the flow file.

    Methods block, since loading imports users' modules.
    """

    def __init__(self, path: Path, agent_files: Sequence[Path] = ()) -> None:
        """Raises FlowError only if the file is too broken to give the flow's name."""
        self.path = path
        self.outline: Outline = load_outline(path)
        self.agents = list(map(load_flow, agent_files))
        self.flow: Flow | None = None
        """The last version of the flow that had no errors."""
        self.view: FlowView
        self._revision = ""
        self._read_at = 0.0
        self._revisions: dict[str, EditableFile] = {}
        self._marks: dict[str, Json] = {}
        self._lock = threading.RLock()
        self.refresh()

    def refresh(self, *, force: bool = False) -> FlowView:
        """Reload the flow if its file has changed, or a file that it names, and return the view."""
        with self._lock:
            revision = "unreadable"
            with suppress(FileError):
                revision = revision_of(read_bytes(self.path))
            if force or revision != self._revision or self._named_files_changed():
                self.view, self._revision = self._read(revision), revision
                self._read_at = time.monotonic()
            return self.view

    def valid_flow(self) -> Flow:
        """Reload the flow and return it. Raises FileError if it has errors."""
        view = self.refresh(force=True)
        if view.version is None or self.flow is None:
            first = next(problem for problem in view.problems if not problem.warning)
            raise FileError(f"Fix the flow first. {first.file}, line {first.line}: {first.message}")
        return self.flow

    def draft_text(self, revision: str, content: Json) -> str:
        """Return the text that a save would write. Unlike `save`, this takes a recent revision."""
        with self._lock:
            file = self._revisions.get(revision) or self._open()
            return file.draft(revision, content)

    def load_draft(self, revision: str, content: Json) -> tuple[Flow | None, CheckResult]:
        """Load edited content without saving it. The flow is None if it has errors."""
        with self._lock:
            return self._check_text(self.draft_text(revision, content))

    def save(self, revision: str, content: Json) -> FlowView:
        with self._lock:
            self._open().save(revision, content)
            return self.refresh()

    def _open(self) -> EditableFile:
        return EditableFile(self.path, marks=self._marks)

    def _named_files_changed(self) -> bool:
        if self.flow is None or self.view.version is None:
            return time.monotonic() - self._read_at > RETRY_SECONDS
        files = [each for member in self.flow.family() for each in member.files.items()]
        return any(fingerprint(path) != loaded for path, loaded in files)

    def _read(self, revision: str) -> FlowView:
        content = text = None
        # If this fails, loading the flow below fails too, and reports why.
        with suppress(FileError, FlowError):
            file = self._open()
            revision, content, text = file.revision, file.shown, file.text
            self._revisions = dict([*self._revisions.items(), (revision, file)][-KEPT_REVISIONS:])
        flow, result = self._check_text(text)
        if flow:
            self.flow = flow
            self.outline = Outline.of(flow)
        return FlowView(
            **vars(result),
            name=self.outline.name,
            file=self.path.name,
            revision=revision,
            content=content if isinstance(content, dict) else None,
        )

    def _check_text(self, text: str | None) -> tuple[Flow | None, CheckResult]:
        variables.learn(text or "", os.environ)
        try:
            flow = load_flow(self.path, text=text)
        except FlowError as error:
            return None, CheckResult(
                version=None, problems=self._findings(error.problems), outputs={}
            )
        outputs = {name: node.output_schema() for name, node in flow.nodes.items()}
        return flow, CheckResult(
            version=flow.version,
            problems=self._findings(all_warnings(flow)),
            outputs={START: flow.input_shape.schema} | outputs,
        )

    def _findings(self, problems: Sequence[Problem]) -> list[Finding]:
        return [Finding.of(problem, self.path) for problem in problems]
