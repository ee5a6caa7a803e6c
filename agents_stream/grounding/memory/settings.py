"""An agent's `memory` key, and the file of examples that it names."""

import re
from collections.abc import Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, NonNegativeInt, PositiveInt

from agents_stream.core.component import Component
from agents_stream.core.errors import FileError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, decode
from agents_stream.core.log import log
from agents_stream.files.entries import Expected, ReadOptions
from agents_stream.files.reader import open_input
from agents_stream.steps.examples import MAX_EXAMPLE_CHARS

Row: TypeAlias = tuple[str, dict[str, Json]]
_FLAG = re.compile(r"--(encoding|decimal|sheet)\b")


class MemorySettings(Component):
    """Past decisions. An agent may take its enum and boolean outputs from them."""

    examples: str | None = None
    """A file of labelled examples, in any format that `run` reads."""
    text: str = "text"
    """The file's column for the prompt's text. Columns named after the outputs hold the answers."""
    format: Literal["csv", "tsv", "json"] | None = None
    """The file's format, if it is not detected."""
    encoding: str | None = None
    """The file's encoding, such as `cp1250`, if it is not detected."""
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n ]$')] | None = None
    """The file's column delimiter, if it is not detected."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in the file."""
    sheet: str | None = None
    """The sheet to read, if a workbook has several that could hold the examples."""
    precision: Annotated[float, Field(ge=0.5, lt=1)] | None = 0.97
    """The share of answers from memory that must be right. `null` always asks the model."""
    in_prompt: NonNegativeInt = 5
    """How many of the nearest examples the model is shown when it is asked."""
    audit: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of answers from memory that also go to the model. Where it disagrees more often
    than `precision` allows, memory answers less."""
    writer: str | None = None
    """A name under `models`, for an agent that has other outputs beside enums and booleans. Where
    memory is sure of those, this model writes the rest, in place of the agent's own."""
    learn_from_model: bool = False
    """Keeps the model's own answers too. People's answers are always kept."""
    max_examples: PositiveInt = 100_000
    """Once memory holds this many examples, no more of the model's answers are kept."""
    embedding: str | None = None
    """An ONNX sentence encoder, by hub name or folder, for text in every language. By default,
    Xenova/all-MiniLM-L6-v2 reads English, and a multilingual encoder reads the rest."""

    def decides(self, outputs: Mapping[str, Schema]) -> list[str]:
        """Returns the outputs that memory may decide: all, or with a `writer` the labels."""
        return labels_in(outputs) if self.writer or are_labels(outputs) else []

    def warning(self, outputs: Mapping[str, Schema]) -> str | None:
        """Returns why memory will save no model call, unless the settings show that it is meant."""
        if not self.precision or self.decides(outputs):
            return None
        only_shows = "`precision: null` if memory is only to show the model examples"
        if labels := labels_in(outputs):
            free = [name for name in outputs if name not in labels]
            return (
                f"memory saves no model calls, since it can't write {_quoted(free)}. Set `writer` "
                f"to a cheaper model, which writes that where memory has settled {_quoted(labels)}."
                f" Or set {only_shows}"
            )
        return (
            "memory saves no model calls, since no output is an enum or a boolean. "
            f"Give an output an `enum`, or set {only_shows}"
        )

    def check(self, outputs: Mapping[str, Schema], folder: Path) -> None:
        """Raises ValueError if these settings don't suit the outputs, or no example is usable.

        The file is read only up to its first usable example.
        """
        if self.text in answers_of(outputs):
            raise ValueError(f"`text` names the output '{self.text}'. Name the prompt's column")
        if self.writer and are_labels(outputs):
            raise ValueError(
                "every output is an enum or a boolean, so `writer` has nothing to write. Remove it"
            )
        if self.writer and not (self.precision and labels_in(outputs)):
            raise ValueError(
                "`writer` would never be called, since memory settles no output. "
                "That takes a `precision`, and an output that is an enum or a boolean"
            )
        if self.audit and not (self.precision and self.decides(outputs)):
            raise ValueError(
                "this agent never answers from memory, so there is nothing to audit. "
                "That takes a `precision`, and outputs that are all enums or booleans, "
                "or else a `writer`"
            )
        if self.examples:
            try:
                with closing(self.read(folder / self.examples, outputs)) as rows:
                    first = next(rows, None)
                    if isinstance(first, str) and all(isinstance(row, str) for row in rows):
                        raise FileError(f"no example can be used. {first}")
            except FileError as error:
                raise ValueError(_FLAG.sub(r"`memory.\1`", str(error)).rstrip(".")) from None

    def usable_rows(self, path: Path, outputs: Mapping[str, Schema]) -> list[Row]:
        """Returns the file's usable rows, and logs the others. Raises FileError if all are bad."""
        read = list(self.read(path, outputs))
        problems = [each for each in read if isinstance(each, str)]
        if problems and len(problems) == len(read):
            raise FileError(f"No example can be used. {_with_keys(problems[0])}")
        if problems:
            first = _with_keys(" ".join(problems[:3]))
            log.warning("examples are left out", count=len(problems), first=first)
        return [each for each in read if not isinstance(each, str)]

    def read(self, path: Path, outputs: Mapping[str, Schema]) -> Generator[Row | str, None, None]:
        """Yields each row's text and answers, or why it can't be used. Raises FileError."""
        # A model writes the outputs that memory doesn't decide, so a row may lack those.
        decided = self.decides(outputs)
        columns = {
            name: schema if name in decided else schema | {"default": None}
            for name, schema in answers_of(outputs).items()
        }
        expected = Expected({self.text: {"type": "string"}, **columns}, mends_labels=True)
        options = ReadOptions(self.format, self.encoding, self.delimiter, self.decimal, self.sheet)
        with open_input(path, expected, options) as file:
            for row in file.rows():
                if row.problem:
                    yield row.problem.message
                    continue
                cells = decode(row.value)
                text = cells[self.text].strip()
                given = {name: cells.get(name, columns[name].get("default")) for name in columns}
                answers = {name: value for name, value in given.items() if value is not None}
                if not 0 < len(text) <= MAX_EXAMPLE_CHARS:
                    limit = f"1 to {MAX_EXAMPLE_CHARS:,} characters"
                    yield f"{file.name}, line {row.line}: '{self.text}' must have {limit}."
                elif not answers:
                    yield f"{file.name}, line {row.line}: it has no {' or '.join(columns)}."
                else:
                    yield text, answers
            for note in file.notes():
                log.warning("reading examples", note=_with_keys(note))


def _with_keys(message: str) -> str:
    """Adds the matching flow key to each command-line flag that a reader's message names."""
    return _FLAG.sub(r"--\1 (in a flow, `memory.\1`)", message)


def answers_of(outputs: Mapping[str, Schema]) -> dict[str, Schema]:
    """Returns the fields that an example holds: the agent's outputs, or else `content`."""
    return dict(outputs) or {"content": {"type": "string"}}


def are_labels(outputs: Mapping[str, Schema]) -> bool:
    """Returns whether all outputs are enums or booleans, so that memory can answer alone."""
    return bool(outputs) and all(map(is_label, outputs.values()))


def labels_in(outputs: Mapping[str, Schema]) -> list[str]:
    return [name for name, schema in outputs.items() if is_label(schema)]


def _quoted(names: list[str]) -> str:
    return " and ".join(f"'{name}'" for name in names)


def is_label(schema: Schema) -> bool:
    return "enum" in schema or schema.get("type") == "boolean"
