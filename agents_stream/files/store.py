"""Reads and writes files for tools, through fsspec, where the flow allows it."""

import asyncio
import os
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from agents_stream.core.errors import FileError, SetupError
from agents_stream.core.wording import clip, describe
from agents_stream.files.access import FileAccess
from agents_stream.files.roots import WEB, below, check_address, local_path, protocol_of

DEADLINE_SECONDS = 300
_CHUNK = 1024 * 1024
# A separate pool, so that a store that hangs can't block DNS lookups and users' tools.
_THREADS = ThreadPoolExecutor(8, thread_name_prefix="files")

Result = TypeVar("Result")


async def in_file_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Runs a blocking function in the thread pool for file work, and returns its result."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


@dataclass(frozen=True)
class Mount:
    """A folder that the flow names, with its fsspec file system. A run can't choose either."""

    written: str
    system: Any
    path: str

    @classmethod
    def open(cls, written: str, access: FileAccess, folder: Path) -> "Mount":
        import fsspec

        if not (protocol := protocol_of(written)):
            return cls(written, fsspec.filesystem("file"), str(local_path(written, folder)))
        options = access.storage.get(protocol, {})
        if protocol in WEB:
            # A redirect could lead out of the root.
            client = options.get("client_kwargs", {}) | {"raise_for_status": _refuse_unless_ok}
            options = options | {"allow_redirects": False, "client_kwargs": client}
        try:
            system, path = fsspec.url_to_fs(written, **options)
        except Exception as error:
            raise SetupError(
                f"`files` names {written}, which can't be opened: {describe(error)}. Install "
                f"fsspec's package for '{protocol}', and check `files.storage`."
            ) from None
        return cls(written, system, path.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return not protocol_of(self.written)

    def locate(self, address: str, folder: Path) -> str | None:
        """Returns the address's path in this file system, or None if it is outside the folder."""
        if not self.is_local:
            rest = below(self.written, address)
            return rest and f"{self.path}/{rest}"
        if protocol_of(address):
            return None
        # The root is resolved each time too, since a link to a release or a volume can move.
        with suppress(OSError, RuntimeError, ValueError):
            path = local_path(address, folder)
            if path.is_relative_to(local_path(self.written, folder)):
                return str(path)
        return None


class InputStore:
    """Reads files, but only those under the flow's `files.roots`."""

    def __init__(self, access: FileAccess, folder: Path) -> None:
        """Opens the roots, which blocks. Raises SetupError."""
        self.max_size = access.max_size
        self._folder = folder
        self._roots = [Mount.open(root, access, folder) for root in access.roots]

    async def read(self, address: str) -> bytes:
        """Returns the content of the file at this path or URI. Raises FileError."""
        return await _attempt(f"Can't read {_quoted(address)}", lambda: self._read(address))

    def _read(self, address: str) -> bytes:
        check_address(address)
        for root in self._roots:
            if path := root.locate(address, self._folder):
                return self._fetch(root, path)
        if not self._roots:
            raise ValueError("the flow allows no files. Add their folder to `files.roots`")
        allowed = ", ".join(root.written for root in self._roots)
        raise ValueError(f"it is not under the flow's `files.roots`. Name a file in {allowed}")

    def _fetch(self, root: Mount, path: str) -> bytes:
        root.system.invalidate_cache()
        try:
            info = root.system.info(path)
        except FileNotFoundError as error:
            if isinstance(error.__cause__, Exception):  # fsspec says this of any failed request
                raise ValueError(f"{_cause(error.__cause__)}. Check the URI") from None
            fix = "Patterns are not expanded" if {*"*?["} & {*path} else "Check its name"
            raise ValueError(f"there is no such file. {fix}") from None
        if info["type"] != "file":  # a pipe or a device might never end
            raise ValueError("it is a folder, or no plain file. Name one file")
        data = bytearray()
        if (size := info.get("size") or 0) <= self.max_size:
            stream = {"block_size": 0} if protocol_of(root.written) in WEB else {}
            with root.system.open(path, "rb", **stream) as file:
                while len(data) <= self.max_size and (chunk := file.read(_CHUNK)):
                    data += chunk
        if max(size, len(data)) > self.max_size:
            limit = self.max_size.human_readable(decimal=True)
            raise ValueError(f"it is larger than `files.max_size`, which is {limit}. Raise that")
        return bytes(data)


class OutputStore:
    """Reads and writes under the flow's `files.output`. Its methods raise FileError.

    Names are not checked, so they must never come from a run's data.
    """

    def __init__(self, access: FileAccess, folder: Path) -> None:
        """Opens the folder, which blocks. Raises SetupError."""
        assert access.output
        self._mount = Mount.open(access.output, access, folder)
        self._system = self._mount.system
        self._failure = f"Can't use `files.output` ({access.output})"

    def uri(self, name: str) -> str:
        return f"{self._mount.path if self._mount.is_local else self._mount.written}/{name}"

    async def write(self, name: str, data: bytes) -> None:
        def write() -> None:
            path = self._path(name)
            self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
            if not self._mount.is_local:  # an object appears whole or not at all
                self._system.pipe_file(path, data)
                return
            draft = Path(path).with_name(f".{uuid.uuid4().hex}.part")
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

        await _attempt(self._failure, write)

    async def read(self, name: str) -> bytes | None:
        def read() -> bytes | None:
            self._system.invalidate_cache()
            with suppress(FileNotFoundError):
                return bytes(self._system.cat_file(self._path(name)))
            return None

        return await _attempt(self._failure, read)

    async def names_in(self, folder: str) -> list[str]:
        def names() -> list[str]:
            self._system.invalidate_cache()
            with suppress(FileNotFoundError):
                paths = self._system.ls(self._path(folder), detail=False)
                return sorted(f"{folder}/{path.rpartition('/')[2]}" for path in paths)
            return []

        return await _attempt(self._failure, names)

    async def remove(self, name: str) -> None:
        def remove() -> None:
            with suppress(FileNotFoundError):
                self._system.rm_file(self._path(name))

        await _attempt(self._failure, remove)

    def _path(self, name: str) -> str:
        return f"{self._mount.path}/{name}"


def _quoted(address: str) -> str:
    """Quotes an address for a message. A URL's query is dropped, since it may be a signature."""
    return repr(clip(address.partition("?")[0] if protocol_of(address) in WEB else address, 300))


async def _attempt(failure: str, work: Callable[[], Result]) -> Result:
    """Runs `work` in a thread, with a deadline. Any error becomes a FileError."""
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await in_file_thread(work)
    except TimeoutError:
        raise FileError(f"{failure}: the store gave no answer in time. Try again.") from None
    except ValueError as error:
        raise FileError(f"{failure}: {error}.") from None
    except Exception as error:  # each store has errors of its own
        raise FileError(
            f"{failure}: {_cause(error)}. Check the rights to it, and `files.storage`."
        ) from None


async def _refuse_unless_ok(response: Any) -> None:
    if response.status >= 300:
        response.release()
        note = ", and redirects are not followed" if response.status < 400 else ""
        raise OSError(None, f"the server answered {response.status}{note}")


def _cause(error: Exception) -> str:
    return clip(getattr(error, "strerror", None) or describe(error), 300).rstrip(".")
