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
    """Past decisions. An agent whose outputs are all enums or booleans may answer from them."""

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
    """The share of answers from memory that also go to the model, to see if it agrees."""
    learn_from_model: bool = False
    """Keeps the model's own answers too. People's answers are always kept."""
    max_examples: PositiveInt = 100_000
    """Once memory holds this many examples, no more of the model's answers are kept."""
    embedding: str | None = None
    """An ONNX sentence encoder, by hub name or folder. By default, Xenova/all-MiniLM-L6-v2."""

    def check(self, outputs: Mapping[str, Schema], folder: Path) -> None:
        """Raises ValueError if these settings don't suit the outputs, or no example is usable.

        The file is read only up to its first usable example.
        """
        if self.text in answers_of(outputs):
            raise ValueError(f"`text` names the output '{self.text}'. Name the prompt's column")
        if self.audit and not (self.precision and are_labels(outputs)):
            raise ValueError(
                "this agent never answers from memory, so there is nothing to audit. "
                "That takes a `precision`, and outputs that are all enums or booleans"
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
        columns = answers_of(outputs)
        if not are_labels(outputs):  # the model will be asked anyway, so part of an answer helps
            columns = {name: schema | {"default": None} for name, schema in columns.items()}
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
    """Returns whether all outputs are enums or booleans, which memory needs in order to answer."""
    return bool(outputs) and all(map(is_label, outputs.values()))


def is_label(schema: Schema) -> bool:
    return "enum" in schema or schema.get("type") == "boolean"
