"""Turns a user's table into cases, by a mapping of its columns.

A column's target is `input.FIELD`, `expected.FIELD`, `expected`, `behaviour`, `name` or `none`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from agents_stream.core.errors import FileError
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, as_text, decode
from agents_stream.core.wording import clip, plural, suggest
from agents_stream.evaluation.case_files import meaning_of
from agents_stream.evaluation.output_schemas import (
    check_fit,
    choices_of,
    fields_of,
    main_output,
    output_schemas,
)
from agents_stream.files.cells import FieldNames, folded, is_date, parse_cell, types_of
from agents_stream.files.entries import Expected, ReadOptions
from agents_stream.files.reader import InputFile
from agents_stream.flow.flow import Flow

MAX_ROWS = 20_000
MAX_COLUMNS = 200
SAMPLE_ROWS = 200
NONE = "none"
_CASE_IDS = ("id", "caseid", "testid", "name")


@dataclass
class ImportedCases:
    cases: list[dict[str, Json]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What must be mended first, in the mapping or in the file."""
    notes: list[str] = field(default_factory=list)
    """What was guessed or left out."""


class CaseTable:
    """A file that `run` could read, as cases for a flow or one node. Raises FileError."""

    def __init__(
        self, path: Path, name: str, flow: Flow, node: str | None, options: ReadOptions
    ) -> None:
        self._path, self._name, self._options = path, name, options
        self._row, self._node = flow.expected_row, node
        schemas = output_schemas(flow, node)
        self._outputs = {key: field for schema in schemas for key, field in fields_of(schema)}
        self._main_output = main_output(schemas)
        # The names that a header is likely to have tell it from a title above it.
        likely = (*self._row.names.known, *self._outputs, *(f"expected.{k}" for k in self._outputs))
        file = InputFile(path, name, Expected(also_read=likely), options)
        rows = list(islice(file.rows(), SAMPLE_ROWS))
        readable = (decode(row.value) for row in rows if not row.problem)
        self.sample: list[dict[str, Json]] = list(readable)
        """The first rows, with a table's cells as text."""
        self.columns = list(dict.fromkeys(column for row in self.sample for column in row))
        if not self.columns:
            empty = f"{name} has no rows. It needs a header, and below that a row for each case."
            raise FileError(rows[0].problem.message if rows and rows[0].problem else empty)
        if len(self.columns) > MAX_COLUMNS:
            raise FileError(f"{name} has over {MAX_COLUMNS} columns. Remove those you don't need.")

    @property
    def targets(self) -> list[str]:
        """What a column can be mapped to. It can also be an input field of any other name."""
        inputs = [f"input.{name}" for name in self._row.names.known]
        outputs = [f"expected.{path}" for path in self._outputs] or ["expected"]
        return [*inputs, *outputs, "behaviour", "name", NONE]

    def suggest(self) -> list[str]:
        """Return a target for each column: by its name, or else by what it holds."""
        chosen: dict[str, str] = {}
        for guess in (self._by_name, self._by_output, self._by_labels, self._as_case_id):
            for column in self.columns:
                if column not in chosen and (target := guess(column)):
                    chosen |= {} if target in chosen.values() else {column: target}
        left = [column for column in self.columns if column not in chosen]
        lacking = [name for name in self._row.names.known if f"input.{name}" not in chosen.values()]
        texts = [name for name in lacking if _is_free_text(self._row.fields.get(name, {}))]
        if not self._row.names.known:
            chosen |= {column: f"input.{column}" for column in left}
        elif left and len(texts) == 1:
            longest = max(left, key=lambda column: sum(map(len, self._cells(column))))
            chosen[longest] = f"input.{texts[0]}"
        return [chosen.get(column, NONE) for column in self.columns]

    def cases(self, targets: Sequence[str]) -> ImportedCases:
        """Read every row, given each column's target. Each cell takes its target's type."""
        if len(targets) != len(self.columns):
            raise FileError(f"Give a target for each column: {clip(', '.join(self.columns), 300)}.")
        mapping = {c: t for c, t in zip(self.columns, targets, strict=True) if t != NONE}
        if problems := list(self._mapping_problems(mapping)):
            return ImportedCases(problems=problems)
        found, named, unscored = ImportedCases(), dict[str, int](), list[str]()
        file = InputFile(self._path, self._name, self._expected(mapping), self._options)
        for count, row in enumerate(file.rows()):
            if count == MAX_ROWS:
                raise FileError(f"{self._name} has over {MAX_ROWS:,} rows. Split it.")
            if row.problem:
                found.problems.append(row.problem.message)
                continue
            try:
                case = self._case(decode(row.value), mapping)
                if "name" in case and (line := named.setdefault(case["name"], row.line)) < row.line:
                    raise ValueError(f"line {line} has the ID '{case['name']}' too. Change one")
            except ValueError as error:
                end = "" if str(error).endswith((".", "?")) else "."
                found.problems.append(f"{self._name}, line {row.line}: {error}{end}")
                continue
            if case.keys() & {"expected", "behaviour"}:
                found.cases.append(case)
            else:
                unscored.append(str(row.line))
        found.notes = file.notes()
        if unused := [column for column in self.columns if column not in mapping]:
            listed = clip(", ".join(unused), 300)
            found.notes.append(f"{self._name}: left out {plural(len(unused), 'column')}: {listed}.")
        if unscored:
            lines = ", ".join(unscored[:10]) + ", …" * (len(unscored) > 10)
            (found.notes if found.cases else found.problems).append(
                f"{self._name}: left out {plural(len(unscored), 'row')} in which nothing is "
                f"expected, on line{'s' * (len(unscored) > 1)} {lines}."
            )
        return found

    def _cells(self, column: str) -> list[str]:
        return [text for row in self.sample if (text := as_text(row.get(column, "")).strip())]

    def _by_name(self, column: str) -> str | None:
        if column in self._row.names.known:
            return f"input.{column}"
        key, output = meaning_of(column)
        if output:
            (output,) = FieldNames(self._outputs).match([output])
            return f"expected.{output}" if output in self._outputs or not self._outputs else None
        if key == "expected" and self._main_output:
            return f"expected.{self._main_output}"
        return key if key in self.targets else None

    def _by_output(self, column: str) -> str | None:
        return f"expected.{column}" if column in self._outputs else None

    def _by_labels(self, column: str) -> str | None:
        held = {cell.casefold() for cell in self._cells(column)}
        for path, schema in self._outputs.items():
            if held and held <= {as_text(label).casefold() for label in choices_of(schema)}:
                return f"expected.{path}"
        return None

    def _as_case_id(self, column: str) -> str | None:
        is_unique = len(set(self._cells(column))) == len(self.sample)
        return "name" if folded(column) in _CASE_IDS and is_unique else None

    def _mapping_problems(self, mapping: Mapping[str, str]) -> Iterator[str]:
        taken = Counter(mapping.values())
        for target, count in taken.items():
            kind, _, key = target.partition(".")
            is_free = key and (kind == "input" or (kind == "expected" and not self._outputs))
            if not (is_free or target in self.targets):
                yield f"There is no `{clip(target, 80)}`. {suggest(target, self.targets)}"
            if count > 1:
                yield f"{count} columns are mapped to `{target}`. Map all but one to nothing."
        for name in self._row.required if self._node is None else ():
            if f"input.{name}" not in taken:
                yield f"The flow needs the input field `{name}`. Map a column to it."
        if "expected" in taken and any(each.startswith("expected.") for each in taken):
            yield "Both the whole output and a field of it are expected. Choose one."
        if not any(each.startswith(("expected", "behaviour")) for each in taken):
            yield "Nothing is expected yet. Map a column to an expected output or behaviour."

    def _schema_of(self, target: str) -> Schema:
        kind, _, key = target.partition(".")
        return {"input": self._row.fields, "expected": self._outputs}.get(kind, {}).get(key, {})

    def _expected(self, mapping: Mapping[str, str]) -> Expected:
        """Ask the reader for each column in its target's type. An output's cell may be empty."""
        fields, inferred = {}, set()
        for column, target in mapping.items():
            schema = self._schema_of(target)
            if target.startswith("input.") and schema:
                fields[column] = schema
            elif schema.keys() & {"type", "enum"} or is_date(schema):
                fields[column] = {"type": types_of(schema), "default": None}
                fields[column] |= {"format": "date"} if is_date(schema) else {}
            elif target.startswith("expected"):
                inferred.add(column)
        return Expected(fields, tuple(mapping), is_inferred=inferred.__contains__)

    def _case(self, cells: dict[str, Json], mapping: Mapping[str, str]) -> dict[str, Json]:
        """Raises ValueError."""
        case: dict[str, Json] = {"input": {}}
        for column, target in mapping.items():
            (kind, _, key), cell = target.partition("."), cells.get(column)
            if cell is None or (kind != "input" and not as_text(cell).strip()):
                continue
            if kind == "expected" and (schema := self._schema_of(target)):
                if isinstance(cell, str) and "enum" in schema:
                    cell = parse_cell(cell, schema)
                check_fit(cell, schema, f"'{key}'", whole=True, option="target_output_key")
            if key:
                case.setdefault(kind, {})[key] = cell
            else:
                case[kind] = cell if kind == "expected" else as_text(cell).strip()
        return {key: case[key] for key in ("name", "input", "expected", "behaviour") if key in case}


def _is_free_text(schema: Schema) -> bool:
    return types_of(schema) == ["string"] and not schema.keys() & {"enum", "default"}
