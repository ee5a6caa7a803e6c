"""Reads a data set's file, in any of its formats, and adds cases to one."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ruamel.yaml import YAML

from agents_stream.core.component import Chosen, LoadContext
from agents_stream.core.errors import FileError, FlowError, Problem
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, as_text, decode, encode
from agents_stream.evaluation.output_schemas import fields_of, output_schemas
from agents_stream.files.cells import folded, is_date, parse_cell, types_of
from agents_stream.files.entries import Expected, ReadOptions
from agents_stream.files.reader import FORMATS, open_input
from agents_stream.flow.document import Document
from agents_stream.flow.flow import Flow
from agents_stream.flow.problems import explain
from agents_stream.nodes.base import KeyPath

_YAML = (".yaml", ".yml")
_LINES = (".jsonl", ".ndjson")
_EXPECTED_FIELD = re.compile(
    r"expected[-._:\s]+(.+)|(.+?)[-._:\s(\[]+expected[)\]]?", re.IGNORECASE
)
_SPELLINGS = ("expected.{}", "{}.expected")
_COLUMNS = {"case": "name", "behaviour": "behaviour", "expected": "expected"} | {
    folded(spelling.format(written)): key
    for spelling in _SPELLINGS
    for written, key in {
        "output": "expected",
        "behaviour": "behaviour",
        "behavior": "behaviour",
        "tool calls": "tool_calls",
        "tool counts": "tool_counts",
    }.items()
}


@dataclass
class Source:
    """A data set's file as it was read. It gives each problem its line."""

    path: Path
    content: dict[str, Json]
    document: Document | None = None
    lines: list[int] = field(default_factory=list)
    """The line of each case, for a file that is not YAML."""
    is_table: bool = False
    notes: list[str] = field(default_factory=list)
    """What was guessed or left out in reading it."""

    @cached_property  # it is asked for with each evaluator of each case
    def folder(self) -> Path:
        return self.path.parent.resolve()

    def problem(self, at: KeyPath, message: str) -> Problem:
        if self.document:
            in_list = isinstance(self.document.root, list)
            return self.document.problem(self.document.place_of(at[in_list:]), message)
        where = "".join(f"{key}: " for key in at[2:])
        line = self.lines[int(at[1])] if at[1:] else 1
        return Problem(str(self.path), line, 1, f"{where}{message.rstrip('.')}.".replace("?.", "?"))

    def validate(
        self,
        kind: type[Chosen],
        given: Json,
        at: KeyPath,
        problems: list[Problem],
        folder: Path | None = None,
    ) -> Chosen | None:
        reading = LoadContext(folder or self.folder)
        try:
            return kind.model_validate(given, context=reading)
        except ValueError as error:
            problems += [self.problem(*found) for found in explain(error, at)]
            return None
        finally:
            for place, message in reading.errors:
                if self.document and place.path:
                    problems.append(self.document.problem(place, message))
                else:
                    problems.append(self.problem(at, message))


def read_source(
    path: Path, flow: Flow, node: str | None = None, options: ReadOptions | None = None
) -> Source:
    """Read a data set's file. Its expectations are about `node`, or else the whole flow."""
    if path.suffix.lower() in _YAML:
        document = Document(path, None)
        if document.errors:
            raise FlowError([document.problem(*error) for error in document.errors])
        root = document.root
        content = root if isinstance(root, dict) else {"cases": root or []}
        notes = [str(replace(document.problem(*each), warning=True)) for each in document.warnings]
        return Source(path, content, document, notes=notes)
    options = options or ReadOptions()
    is_table = (options.format or FORMATS.get(path.suffix.lower())) != "json"
    source = Source(path, {"cases": []}, is_table=is_table)
    names, outputs = flow.expected_row.names, _outputs(flow, node)
    with open_input(path, _columns(flow, outputs) if is_table else Expected(), options) as file:
        for row in file.rows():
            if row.problem:
                raise FileError(row.problem.message)
            case = decode(row.value)
            try:
                case = _from_cells(case, names.known, outputs) if is_table else case
            except ValueError as error:
                raise FileError(f"{path}, line {row.line}: {error}.") from None
            if isinstance(event := case.get("input"), dict):
                mended = dict(zip(names.match(list(event)), event.values(), strict=True))
                case["input"] = mended if len(mended) == len(event) else event
            source.content["cases"].append(case)
            source.lines.append(row.line)
        source.notes = file.notes()
    return source


def _outputs(flow: Flow, node: str | None) -> dict[str, Schema]:
    """The output fields by path. All nodes count, since one may be chosen after the reading."""
    schemas = [*(each.output_schema() for each in flow.nodes.values()), *output_schemas(flow, node)]
    return {path: field for schema in schemas for path, field in fields_of(schema)}


def _columns(flow: Flow, outputs: dict[str, Schema]) -> Expected:
    """The columns that `run` reads, and one for each output. A single node may need only some."""
    row = flow.expected_row
    # Only the type: what else an expected value must fit depends on its evaluator.
    columns = {each.format(path): schema for path, schema in outputs.items() for each in _SPELLINGS}
    typed = {
        column: {"type": types_of(schema), "default": None}
        | ({"format": "date"} if is_date(schema) else {})
        for column, schema in columns.items()
        if (schema.keys() & {"type", "enum"} or is_date(schema)) and folded(column) not in _COLUMNS
    }
    # An empty cell is empty text, as it is for `run`.
    texts = {n for n, s in row.fields.items() if s.get("type") == "string" and "enum" not in s}
    inputs = {n: s if n in texts else s | {"default": None} for n, s in row.fields.items()}
    known = row.names.known
    taken = set(map(folded, known))
    untyped = [column for column in columns if folded(column) not in taken]
    return Expected(
        {column: schema for column, schema in typed.items() if folded(column) not in taken}
        | inputs,
        (*untyped, *row.also_read),
        may_lack=frozenset(texts),
        is_inferred=lambda column: column not in known and _output_of(column),
    )


def meaning_of(column: str) -> tuple[str | None, str | None]:
    """Return the key of a case that a column's name stands for, or else the expected output."""
    return _COLUMNS.get(folded(column)), _output_of(column)


def _output_of(column: str) -> str | None:
    output = folded(column) not in _COLUMNS and _EXPECTED_FIELD.fullmatch(column)
    return (output[1] or output[2]) if output else None


def _from_cells(
    cells: dict[str, Json], inputs: list[str], outputs: dict[str, Schema]
) -> dict[str, Json]:
    """`expected.<field>` and a few named columns hold expectations. The rest are the input."""
    case: dict[str, Json] = {"input": {}}
    fields: dict[str, Json] = {}
    for column, cell in cells.items():
        key, output = meaning_of(column)
        if column in inputs or not (key or output):
            case["input"][column] = cell
        elif not (text := as_text(cell)).strip():
            continue
        elif output in fields:
            raise ValueError(f"two columns stand for `expected.{output}`. Remove one")
        elif output:
            is_label = isinstance(cell, str) and "enum" in (schema := outputs.get(output, {}))
            fields[output] = parse_cell(cell, schema | {"type": "string"}) if is_label else cell
        elif key in case:
            raise ValueError(f"two columns stand for '{key}'. Remove '{column}'")
        elif key == "tool_calls" and not text.lstrip().startswith(("{", "[")):
            case[key] = [name.strip() for name in re.split("[,;\n]", text) if name.strip()]
        elif key:
            case[key] = text if key == "name" else _json_or_text(text)
    if fields:
        if not isinstance(whole := case.get("expected", {}), dict):
            raise ValueError(
                f"it fills both `expected` and `expected.{next(iter(fields))}`. Name the output "
                "that `expected` is for, as in `expected.content`"
            )
        case["expected"] = whole | fields
    return case


def _json_or_text(cell: str) -> Json:
    with suppress(ValueError):
        if cell.lstrip().startswith(("{", "[")):
            return decode(cell)
    return cell


def check_addable(path: Path, flow: Flow) -> tuple[Path, list[Json]]:
    """Return the file that holds a data set's cases, and those. Raises FileError."""
    source = read_source(path, flow) if path.exists() else Source(path, {})
    listed = source.content.get("cases") or []
    if isinstance(listed, str):
        return check_addable(path.parent / listed, flow)
    if path.suffix.lower() not in (*_YAML, *_LINES):
        raise FileError(f"Cases can't be added to {path}. Use a .yaml or a .jsonl file.")
    if not os.access(path.parent, os.W_OK):
        raise FileError(f"Can't add to {path}. Name a file in a folder that you can write to.")
    return path, listed


def add_cases(
    path: Path, cases: Sequence[dict[str, Json]], flow: Flow
) -> Iterator[dict[str, Json]]:
    """Add and yield the cases whose names are new to the file. Its comments and layout stay."""
    path, listed = check_addable(path, flow)
    taken = {str(case.get("name")) for case in listed if isinstance(case, dict)}
    new = list({case["name"]: case for case in cases if case["name"] not in taken}.values())
    draft = path.with_name(f".{path.name}.part")
    try:
        text = path.read_text("utf-8-sig") if path.exists() else ""
        if path.suffix.lower() in _LINES:
            lines = [*filter(None, [text.rstrip("\n")]), *(encode(case).decode() for case in new)]
            draft.write_text("".join(f"{line}\n" for line in lines), "utf-8")
        else:
            yaml = YAML()
            yaml.preserve_quotes, yaml.width = True, 4096
            yaml.indent(mapping=2, sequence=4, offset=2)
            root = yaml.load(text) or {}
            if isinstance(root, dict) and not root.get("cases"):
                root["cases"] = []
            (root["cases"] if isinstance(root, dict) else root).extend(decode(encode(new)))
            yaml.dump(root, draft)
        draft.replace(path)
    except (OSError, UnicodeError) as error:
        raise FileError(f"Can't add to {path}: {error}. It must be writable, and UTF-8.") from None
    yield from new
