"""Lists, reads and writes the evaluation data sets in and below the flow's folder.

Names come from API clients, so every path is checked: no other file can be reached.
"""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from agents_stream.core.data import Data
from agents_stream.core.errors import FileError, FlowError, Problem
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, as_text, decode, encode
from agents_stream.core.secrets import secrets
from agents_stream.evaluation import DataSet, load_data_set
from agents_stream.evaluation.case_files import read_source
from agents_stream.evaluation.expectations import unmeetable, unplayable
from agents_stream.evaluation.output_schemas import fields_of, output_schemas
from agents_stream.flow.flow import Flow
from agents_stream.studio.editing.file import EditableFile
from agents_stream.studio.errors import Conflict, NotFound
from agents_stream.studio.workspace import Finding

DEPTH = 3
SHOWN_CASES = 200
MOST_CASES_IN_YAML = 500
"""More are written as JSON Lines, which is far quicker to read."""
_YAML = (".yaml", ".yml")
_EXPECTS = rb"expected|behaviou?r|tool_c(?:alls|ounts)"
_BELOW_TITLE = rb'\A(?:.*\n){1,10}.*[,;\t]"?expected(?:[._ ]\w+)?"?(?:[,;\t]|\r?$)'
# By file extension: the pattern that, near the start of a file, marks it as a data set.
_SIGNATURES = {
    **dict.fromkeys(
        _YAML,
        rb'(?m)^(?:[^ -~]*|\{)"?(?:cases|evaluators)"?:|^- \{?(?:name|input|events|generate):',
    ),
    **dict.fromkeys((".jsonl", ".ndjson"), rb'\A.*"(?:input|events|generate)" ?:'),
    **dict.fromkeys((".csv", ".tsv"), rb"(?im)\A.*(?:" + _EXPECTS + b")|" + _BELOW_TITLE),
}
_NEVER_DATA = ("node_modules", "venv", "__pycache__")


class DataSetView(Data):
    """A data set as the API returns it."""

    name: str
    """The file's path, relative to the flow's folder."""
    revision: str | None = None
    """What a save must send back.

    Null unless the file is YAML, the only format that can be saved.
    """
    content: Json = None
    """The data set as JSON. For a file that can't be saved, it holds only the first cases."""
    case_count: int = 0
    problems: list[Finding] = []
    expectable: dict[str, Schema] = {}
    """By path, the output fields of the flow, or of the data set's node."""


class NumberedCase(Data):
    index: int
    """Its position in its file, from 0."""
    case: Json


class CasePage(Data):
    cases: list[NumberedCase]
    matching: int
    """How many match the search, on all pages."""
    total: int


class DataSets:
    """The data sets of one flow, each named by its path relative to the flow's folder."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._folder = flow.path.parent.resolve()

    def names(self) -> list[str]:
        return sorted(str(path.relative_to(self._folder)) for path in self._walk())

    def path_of(self, name: str, *, may_be_new: bool = False) -> Path:
        """Return a data set's path.

        Raises FileError for a bad name, and NotFound for no data set.
        """
        is_plain = re.fullmatch(r"[^./\\\0][^/\\\0]{0,200}(?:/[^./\\\0][^/\\\0]{0,200})*", name)
        path = self._folder / name
        if not (is_plain and path.suffix.lower() in _SIGNATURES and self._is_in_folder(path)):
            raise FileError(
                f"'{name}' is no data set's name. Give a path in the flow's folder, such as "
                "cases.yaml."
            )
        if not (_is_data_set(path) or (may_be_new and not path.exists())):
            raise NotFound(f"{name} is missing, or holds no data set. Choose another name.")
        return path

    def view(self, name: str) -> DataSetView:
        path, view = self.path_of(name), DataSetView(name=name)
        try:
            if path.suffix.lower() in _YAML:
                file = EditableFile(path, is_data=True)
                is_mapping = isinstance(file.shown, dict)
                view.revision = file.revision if is_mapping else None
                view.content = file.shown if is_mapping else {"cases": file.shown[:SHOWN_CASES]}
            else:
                cases = read_source(path, self._flow).content["cases"][:SHOWN_CASES]
                view.content = {"cases": secrets.hide_within(decode(encode(cases)))}
            node = view.content.get("node")
            schemas = output_schemas(self._flow, node if isinstance(node, str) else None)
            view.expectable = {key: field for each in schemas for key, field in fields_of(each)}
            data_set = load_data_set(path, self._flow)
            view.case_count = len(data_set.cases)
            view.problems = [Finding.of(each, path) for each in _warnings(data_set, self._flow)]
        except FlowError as error:
            view.problems = [Finding.of(problem, path) for problem in error.problems]
        except FileError as error:
            view.problems = [Finding(file=name, line=1, path=[], message=str(error), warning=False)]
        return view

    def cases(self, name: str, text: str, offset: int, limit: int) -> CasePage:
        """Return a page of the cases that hold `text`, from the file that has them."""
        path = self.path_of(name)
        content = read_source(path, self._flow).content
        if isinstance(listed := content.get("cases") or [], str):
            other = self.path_of(os.path.normpath(Path(name).parent / listed))
            listed = read_source(other, self._flow, content.get("node")).content.get("cases")
        cases = secrets.hide_within(decode(encode(listed))) if isinstance(listed, list) else []
        found = [n for n, case in enumerate(cases) if text.casefold() in _searched(case).casefold()]
        page = [NumberedCase(index=n, case=cases[n]) for n in found[offset : offset + limit]]
        return CasePage(cases=page, matching=len(found), total=len(cases))

    def create(self, name: str, node: str | None, cases: Sequence[Json] = ()) -> None:
        """Write a YAML data set, with many cases in a file beside it. Nothing is overwritten."""
        if self.path_of(name, may_be_new=True).suffix.lower() not in _YAML:
            raise FileError(f"A new data set is YAML. Name it {Path(name).with_suffix('.yaml')}.")
        content: dict[str, Json] = ({"node": node} if node else {}) | {"cases": list(cases)}
        beside = {}
        if len(cases) > MOST_CASES_IN_YAML:
            lines = Path(name).with_suffix(".jsonl")
            content["cases"] = lines.name
            beside[str(lines)] = b"".join(encode(case) + b"\n" for case in cases)
        self._write_new({name: _as_yaml(content)} | beside)

    def save(self, name: str, revision: str, content: dict[str, Json]) -> None:
        if (path := self.path_of(name)).suffix.lower() not in _YAML:
            raise FileError(f"Only YAML can be saved here. Edit {name} with an editor.")
        # Without `cases`, the file might no longer be recognised as a data set.
        is_recognisable = content.keys() & {"cases", "evaluators"}
        EditableFile(path, is_data=True).save(
            revision, content if is_recognisable else content | {"cases": []}
        )

    def _write_new(self, files: dict[str, bytes]) -> None:
        """Write all of these files, or none."""
        with ExitStack() as undo:
            for name, data in files.items():
                path = self._folder / name
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("xb") as file:
                        undo.callback(path.unlink)
                        file.write(data)
                except FileExistsError:
                    raise Conflict(f"{name} exists already. Choose another name.") from None
                except OSError as error:
                    problem = f"Can't write {name}: {error.strerror}. Choose another name."
                    raise FileError(problem) from None
            undo.pop_all()

    def _walk(self) -> Iterator[Path]:
        for folder, below, files in os.walk(self._folder):
            is_deepest = len(Path(folder).relative_to(self._folder).parts) + 1 >= DEPTH
            below[:] = [n for n in below if not (is_deepest or n[0] == "." or n in _NEVER_DATA)]
            paths = (Path(folder, name) for name in files if name[0] != ".")
            yield from (path for path in paths if _is_data_set(path) and self._is_in_folder(path))

    def _is_in_folder(self, path: Path) -> bool:
        real = path.resolve()
        return real.is_relative_to(self._folder) and real != self._flow.path.resolve()


def _warnings(data_set: DataSet, flow: Flow) -> list[Problem]:
    """Return the data set's problems as warnings, since the user may yet choose another node."""
    outputs = output_schemas(flow, data_set.settings.node)
    found = [data_set.source.problem((), note) for note in data_set.source.notes]
    found += unplayable(data_set, flow, data_set.settings.node)[:SHOWN_CASES]
    try:
        found += unmeetable(data_set.aimed_at(outputs), outputs, None)[:SHOWN_CASES]
    except FlowError as error:
        found += error.problems
    return [replace(each, warning=True) for each in found]


def _as_yaml(content: Json) -> bytes:
    yaml, written = YAML(), io.BytesIO()
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_quoted(content), written)
    return written.getvalue()


def _quoted(value: Json) -> Json:
    """Quote texts with invisible characters, which a reader would take for marks of pasting."""
    if isinstance(value, dict):
        return {key: _quoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_quoted, value))
    is_odd = isinstance(value, str) and not value.isprintable()
    return DoubleQuotedScalarString(value) if is_odd else value


def _searched(value: Json) -> str:
    """Join a case's values. Its keys are left out, since every case has the same."""
    if isinstance(value, dict | list):
        return "\n".join(map(_searched, value.values() if isinstance(value, dict) else value))
    return as_text(value)


def _is_data_set(path: Path) -> bool:
    if not ((signature := _SIGNATURES.get(path.suffix.lower())) and path.is_file()):
        return False
    try:
        with path.open("rb") as file:
            return bool(re.search(signature, file.read(65_536).replace(b"\0", b"")))
    except OSError:
        return False
