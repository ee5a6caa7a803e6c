"""Packs all that a version of a flow consists of, and loads the flow from that on any machine."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

from agents_stream.core.data import Data
from agents_stream.core.errors import FlowError, Problem, SetupError
from agents_stream.core.hashes import MISSING, fingerprint
from agents_stream.core.jsonio import encode
from agents_stream.core.secrets import SHORTEST
from agents_stream.flow.credentials import find_in_source, variables_of, written_credentials
from agents_stream.flow.document import Document
from agents_stream.flow.flow import Flow
from agents_stream.flow.loader import load_stored
from agents_stream.flow.named_files import Named
from agents_stream.flow.stored import StoredCopy
from agents_stream.functions.sources import INSTALLED

PART_BYTES = 256 * 1024
MAX_STORED_BYTES = 16 * 1024 * 1024
"""A larger file or folder stays on the workers' disks."""


class StoredFile(Data):
    parts: list[str]
    """The digests of its content's parts, in order."""
    is_executable: bool = False


class Manifest(Data):
    """Lists what a version consists of. Paths start at the flow's folder."""

    v: Literal[1] = 1
    kind: Literal["manifest"] = "manifest"
    file: str
    """The flow's own."""
    versions: dict[str, str]
    """Of the flow and of those that it calls, by name."""
    files: dict[str, StoredFile]
    programs: list[str]
    """The scripts among them, as commands name them."""
    code_folders: list[str]
    """The folders that its scripts and modules lie in, and those above them."""
    open_ended: list[str]
    """Those of its files that may load code in a way that can't be followed."""
    local_files: dict[str, str]
    """The fingerprint of each model, and of each other file that workers must have themselves."""
    installed: list[str]
    """The Python files from outside the folder that it names. Workers use what they have."""
    variables: dict[str, str]
    """Those that were set and are no credentials."""
    credentials: dict[str, bool]
    """The variables that workers fill in themselves, and whether each must be set."""


@dataclass(frozen=True)
class Bundle:
    """A manifest with the content that it lists."""

    manifest: Manifest
    parts: Mapping[str, bytes]
    """By digest."""

    @property
    def digest(self) -> str:
        return digest_of(encode(self.manifest))


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()


def pack_flow(flow: Flow, more_secrets: Mapping[str, str]) -> Bundle:
    """Raises FlowError if a file holds a credential, or has changed since the flow was loaded."""
    packer = _Packer(flow, more_secrets)
    for member in flow.family():
        packer.add(member)
    if packer.problems:
        raise FlowError(list(dict.fromkeys(packer.problems)))
    return Bundle(packer.manifest, packer.parts)


@contextmanager
def unpack_flow(bundle: Bundle, folder: Path, environment: Mapping[str, str]) -> Iterator[Flow]:
    """Load the flow for the length of the block. Raises SetupError and FlowError.

    `folder` is the flow's on this machine. Only credentials are taken from `environment`.
    """
    manifest = bundle.manifest
    _check_machine(manifest, folder, environment)
    variables = {name: environment[name] for name in manifest.credentials if name in environment}
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="agents-stream-")))
        depth = max(Path(name).parts.count("..") for name in manifest.files)
        copy = root.resolve().joinpath(*(f"level-{level}" for level in range(depth)))
        copy.mkdir(parents=True, exist_ok=True)
        for name, file in manifest.files.items():
            (path := copy / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"".join(bundle.parts[part] for part in file.parts))
            path.chmod(0o700 if file.is_executable else 0o600)
        stored = StoredCopy(copy, folder, manifest.versions, manifest.programs)
        stack.callback(stored.close)
        for name in manifest.code_folders:
            _link_neighbours(copy / name, stored.original(copy / name))
        flow = load_stored(copy / manifest.file, variables | manifest.variables, stored)
        yield flow


def _check_machine(manifest: Manifest, folder: Path, environment: Mapping[str, str]) -> None:
    for name, is_needed in manifest.credentials.items():
        if is_needed and not environment.get(name):
            raise SetupError(f"${{{name}}} is not set. Export {name}, and restart the worker.")
    for name, expected in manifest.local_files.items():
        if (found := fingerprint(path := folder / Path(name).expanduser())) != expected:
            state = "is missing" if found == MISSING else "differs from the one that was deployed"
            raise SetupError(f"{path} {state}. A version doesn't store it, so copy it there.")


def _link_neighbours(copy: Path, original: Path) -> None:
    """Let code find the data that lies beside it in the flow's folder."""
    for entry in original.iterdir() if original.is_dir() else ():
        if entry.name != "__pycache__" and not os.path.lexists(copy / entry.name):
            (copy / entry.name).symlink_to(entry)


class _Packer:
    def __init__(self, flow: Flow, more_secrets: Mapping[str, str]) -> None:
        self.problems: list[Problem] = []
        self.parts: dict[str, bytes] = {}
        self._root = flow.path.parent
        uses = [
            (name, is_credential, document.environment.get(name))
            for document in map(_document_of, flow.family())
            for name, is_credential in variables_of(document.root, document.environment)
        ]
        credentials = {name: value or "" for name, is_credential, value in uses if is_credential}
        known = (credentials | dict(more_secrets)).items()
        # A plain word, such as a test database's password, is in many a file by chance.
        self._secrets = {
            name: value
            for name, value in known
            if len(value) >= (2 * SHORTEST if value.isalpha() else SHORTEST)
        }
        # A variable may hold another's value, as a URL does that was built in the shell.
        credentials |= {
            name: value for name, _, value in uses if value and self._secret_in(value.encode())
        }
        self.manifest = Manifest(
            file=flow.path.name,
            versions={member.name: member.version for member in flow.family()},
            files={},
            programs=[],
            code_folders=[],
            open_ended=[],
            local_files={},
            installed=[],
            variables={n: v for n, _, v in uses if v is not None and n not in credentials},
            credentials={name: bool(value) for name, value in credentials.items()},
        )

    def add(self, flow: Flow) -> None:
        document = _document_of(flow)
        for path in written_credentials(document.root):
            fix = "Write ${A_VARIABLE} in its place, and set that variable for the workers"
            problem = f"a credential is written here, and would be stored in Kafka. {fix}"
            self.problems.append(document.problem(document.place_of(path), problem))
        for written in flow.children:
            if Path(written).is_absolute():
                problem = (
                    f"the flow {written} can't be stored. Give its path from this file's folder."
                )
                self.problems.append(Problem(str(flow.path), 0, 0, problem))
        name = os.path.relpath(flow.path, self._root)
        self._store(name, flow.path, document.without_comments().encode())
        for named in flow.named:
            self._add_named(named, flow, Path(name).parent)

    def _add_named(self, named: Named, flow: Flow, place: Path) -> None:
        """`place` is the flow's folder, from that of the flow at the top."""
        folder = flow.path.parent.resolve()
        for path in named.paths:
            if fingerprint(path) != flow.files[path]:
                problem = "it has changed since the flow was loaded. Load the flow again."
                self.problems.append(Problem(str(path), 0, 0, problem))
        if not named.name:  # Python modules, of which only those in the folder are the flow's own
            files = [p for p in named.paths if p.is_relative_to(folder)]
            files = [p for p in files if INSTALLED.isdisjoint(p.relative_to(folder).parts)]
            others = {"/".join(p.parts[-2:]) for p in named.paths if p not in files}
            self.manifest.installed = sorted({*self.manifest.installed, *others})
        elif Path(named.name).expanduser().is_absolute():
            self.manifest.local_files[named.name] = flow.files[named.paths[0]]
            return
        else:
            files = [p for path in named.paths for p in _files_at(path)]
            if named.kind == "model" or sum(p.stat().st_size for p in files) > MAX_STORED_BYTES:
                self.manifest.local_files[str(place / named.name)] = flow.files[named.paths[0]]
                return
            if named.kind == "program":
                self.manifest.programs = sorted({*self.manifest.programs, named.name})
        for path in files:
            name = os.path.normpath(place / os.path.relpath(path, folder))
            self._store(name, path, content := path.read_bytes())
            if named.kind != "data":
                self._note_code(name, path, content.decode(errors="replace"), place)

    def _note_code(self, name: str, path: Path, code: str, place: Path) -> None:
        manifest = self.manifest
        if line := find_in_source(code):
            fix = "Read it from an environment variable."
            problem = f"a credential is written here, and would be stored in Kafka. {fix}"
            self.problems.append(Problem(str(path), line, 1, problem))
        above = [each for each in Path(name).parents if each.is_relative_to(place)]
        folders = {*manifest.code_folders, str(Path(name).parent), *map(str, above)}
        manifest.code_folders = sorted(folders)
        if path.suffix != ".py" or "sys.path" in code:
            manifest.open_ended = sorted({*manifest.open_ended, name})

    def _store(self, name: str, path: Path, content: bytes) -> None:
        if secret := self._secret_in(content):
            line = content.count(b"\n", 0, content.index(self._secrets[secret].encode())) + 1
            problem = (
                f"the value of {secret} is written here, and would be stored in Kafka. Remove it."
            )
            self.problems.append(Problem(str(path), line, 1, problem))
        parts = [content[at : at + PART_BYTES] for at in range(0, len(content), PART_BYTES)]
        self.parts |= {digest_of(part): part for part in parts}
        self.manifest.files[name] = StoredFile(
            parts=list(map(digest_of, parts)), is_executable=os.access(path, os.X_OK)
        )

    def _secret_in(self, content: bytes) -> str | None:
        return next((n for n, value in self._secrets.items() if value.encode() in content), None)


def _document_of(flow: Flow) -> Document:
    if not flow.document:
        raise SetupError(f"'{flow.name}' has no file to store. Make it with `load_flow`.")
    return flow.document


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.rglob("*") if each.is_file())
    return [each for each in found if not any(p[0] == "." for p in each.relative_to(path).parts)]
