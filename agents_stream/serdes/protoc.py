"""Compiles a registry's .proto text with protoc, and finds the messages in it.

A registry can compile it too, with `format=serialized`, but several lack that or fail at it.
"""

import asyncio
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool

from agents_stream.core.errors import Fault, ServerError
from agents_stream.core.wording import describe, suggest
from agents_stream.serdes.registry import RegisteredSchema

_MAIN = "agents-stream-schema.proto"
# Confluent's registry may print a map as a message with this option, which protoc refuses.
# So the message is compiled with a reserved number in its place, and gets the option afterwards.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_MAP_MARK = 536_870_911


class ProtoFile:
    """A compiled schema. Its methods return message descriptors, and raise ValueError."""

    def __init__(self, compiled: bytes) -> None:
        files = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
        (main,) = (file for file in files if file.name == _MAIN)
        self.paths = dict(_paths(main.message_type, main.package, ()))
        """Each message's indexes, by its full name."""
        self._names = {path: name for name, path in self.paths.items()}
        self._package = main.package
        self._pool = descriptor_pool.DescriptorPool()
        for file in files:
            _restore_maps(file.message_type)
            self._pool.AddSerializedFile(file.SerializeToString())

    def at(self, indexes: Sequence[int]) -> Any:
        if not (name := self._names.get(tuple(indexes))):
            raise ValueError(f"it has no message at the indexes {list(indexes[:20])}")
        return self._pool.FindMessageTypeByName(name)

    def named(self, name: str) -> Any:
        """The name may leave out the package."""
        if not (found := self.paths.get(name) or self.paths.get(f"{self._package}.{name}")):
            raise ValueError(f"it has no message '{name}'. {suggest(name, self.paths)}")
        return self.at(found)

    def first_named(self, names: Iterable[str]) -> Any:
        """Find the message that one of these short names means, or else the only message."""
        for name in names:
            found = [path for full, path in self.paths.items() if full.split(".")[-1] == name]
            if found:
                return self.at(min(found, key=len))
        if sum(len(path) == 1 for path in self._names) != 1:
            raise ValueError("no header says which of its messages this is")
        return self.at([0])


async def compile_schema(schema: RegisteredSchema) -> ProtoFile:
    """Raises ValueError if the schema is invalid, and ServerError if protoc can't be run."""
    try:
        with TemporaryDirectory() as temporary:
            sources, output = Path(temporary, "sources"), Path(temporary, "compiled")
            for name, text in (schema.referenced | {_MAIN: schema.text}).items():
                if Path(name).is_absolute() or ".." in Path(name).parts:
                    raise ValueError(f"it imports '{name}', which is not a plain relative path")
                (sources / name).parent.mkdir(parents=True, exist_ok=True)
                marked = _MAP_ENTRY.sub(f"reserved {_MAP_MARK};", text)
                (sources / name).write_text(marked, "utf-8")
            await _run_protoc(sources, output)
            return ProtoFile(output.read_bytes())
    except OSError as error:  # a full disk, say, which is no record's fault
        summary = f"protoc can't be run ({describe(error)})"
        raise ServerError(Fault.UNAVAILABLE, f"{summary}.", summary) from None


async def _run_protoc(sources: Path, output: Path) -> None:
    """In a process of its own, since it prints its errors."""
    common = find_spec("google.type.date_pb2")
    assert common
    google = Path(str(common.origin)).parent.parent
    process = await asyncio.create_subprocess_exec(
        # -P, so that no file of the registry's can be imported as Python.
        *(sys.executable, "-P", "-m", "grpc_tools.protoc", "--include_imports", f"-o{output}"),
        *("-I.", f"-I{Path(__file__).with_name('protos')}", f"-Igoogle={google}", _MAIN),
        cwd=sources,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        said = (await process.communicate())[0].decode(errors="replace")
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        if _MAIN not in said:
            raise OSError(said.strip().rpartition("\n")[2] or f"exit code {process.returncode}")
        cause = next(line for line in said.splitlines() if "warning:" not in line.lower())
        raise ValueError(f"protoc refuses it: {cause.replace(f'{_MAIN}:', 'line ')}")


def _paths(
    messages: Iterable[Any], scope: str, above: tuple[int, ...]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Indexes count the messages in the text, and so not those that protoc makes for maps."""
    for index, message in enumerate(each for each in messages if not each.options.map_entry):
        name = f"{scope}.{message.name}".lstrip(".")
        yield name, (*above, index)
        yield from _paths(message.nested_type, name, (*above, index))


def _restore_maps(messages: Iterable[Any]) -> None:
    for message in messages:
        if [each.start for each in message.reserved_range] == [_MAP_MARK]:
            message.ClearField("reserved_range")
            message.options.map_entry = True
        _restore_maps(message.nested_type)
