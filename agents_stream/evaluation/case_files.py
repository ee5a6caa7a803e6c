"""Reads a data set's file, in any of its formats, and adds cases to one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML

from agents_stream.core.component import Chosen, Reading
from agents_stream.core.errors import FileError, FlowError, Problem
from agents_stream.core.jsonio import Json, as_text, decode, encode
from agents_stream.files.cells import folded, parse_cell
from agents_stream.files.entries import Expected
from agents_stream.files.reader import open_input
from agents_stream.flow.document import Document
from agents_stream.flow.flow import Flow
from agents_stream.flow.problems import explain
from agents_stream.nodes.base import KeyPath

_YAML = (".yaml", ".yml")
_LINES = (".jsonl", ".ndjson")
_EXPECTED_FIELD = re.compile(r"expected[._ ](.+)", re.IGNORECASE)
_COLUMNS = {"case": "name", "behaviour": "behaviour", "expected": "expected"} | {
    folded(f"expected {written}"): key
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
    path: Path
    content: dict[str, Json]
    document: Document | None = None
    lines: list[int] = field(default_factory=list)
    """Of the cases, where there is no document."""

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
        reading = Reading((folder or self.path.parent).resolve())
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


def read_source(path: Path, flow: Flow) -> Source:
    if path.suffix.lower() in _YAML:
        document = Document(path, None)
        if document.errors:
            raise FlowError([document.problem(*error) for error in document.errors])
        root = document.root
        return Source(path, root if isinstance(root, dict) else {"cases": root or []}, document)
    is_table = path.suffix.lower() not in (*_LINES, ".json")
    source = Source(path, {"cases": []})
    # A node alone may not need every field of the event.
    optional = {
        name: schema | {"default": None} for name, schema in flow.settings.input.fields.items()
    }
    with open_input(path, Expected(optional if is_table else {})) as file:
        for row in file.rows():
            try:
                if row.problem:
                    raise FileError(row.problem.message)
                given = decode(row.value)
                source.content["cases"].append(_from_cells(given, flow) if is_table else given)
            except ValueError as error:
                raise FileError(f"{path}, line {row.line}: {error}.") from None
            source.lines.append(row.line)
    return source


def _from_cells(cells: dict[str, Json], flow: Flow) -> dict[str, Json]:
    """`expected.<field>` and a few named columns hold expectations. The rest are the input."""
    declared = flow.settings.input.fields
    outputs = {
        k: v
        for node in flow.nodes.values()
        for k, v in node.output_schema().get("properties", {}).items()
    }
    case: dict[str, Json] = {"input": {}}
    for column, cell in cells.items():
        key, output = _COLUMNS.get(folded(column)), _EXPECTED_FIELD.fullmatch(column)
        try:
            if column in declared or not (key or output):
                case["input"][column] = cell
                continue
            cell = as_text(cell)  # Parquet's cells are typed
            if key and cell.strip():
                case[key] = _json_or_text(cell) if key != "name" else cell
            elif output and cell.strip():
                schema = outputs.get(output[1])
                value = parse_cell(cell, schema) if schema else _json_or_text(cell, scalars=True)
                case.setdefault("expected", {})[output[1]] = value
        except (ValueError, TypeError) as error:
            raise ValueError(f"column '{column}': {error}") from None
    return case


def _json_or_text(cell: str, *, scalars: bool = False) -> Json:
    with suppress(ValueError):
        if scalars or cell.lstrip().startswith(("{", "[")):
            return decode(cell)
    return cell


def add_cases(
    path: Path, cases: Sequence[dict[str, Json]], flow: Flow
) -> Iterator[dict[str, Json]]:
    """Yields those that the file did not have, by name. Its comments and layout stay."""
    source = read_source(path, flow) if path.exists() else Source(path, {})
    listed = source.content.get("cases") or []
    if isinstance(listed, str):
        yield from add_cases(path.parent / listed, cases, flow)
        return
    if path.suffix.lower() not in (*_YAML, *_LINES):
        raise FileError(f"Cases can't be added to {path}. Use a .yaml or a .jsonl file.")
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
