"""Reads a flow file's YAML into plain values that remember their lines."""

import re
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from agents_stream.core.errors import FileError, FlowError, Problem
from agents_stream.core.jsonio import MAX_DEPTH, Json, well_formed
from agents_stream.core.secrets import secrets
from agents_stream.core.source import Place, Text
from agents_stream.files.encoding import encoding_of
from agents_stream.flow.pasted import look_alike_in, mend_pasted
from agents_stream.nodes.base import KeyPath

MAX_VALUES = 200_000
# What a word processor makes of quotes, and of a list's dashes. YAML takes both for text.
_CURLY_QUOTED = re.compile("[\u2018\u201a\u201c-\u201e][^\u201c\u201d]*[\u2018\u2019\u201c\u201d]")
_BULLETED = re.compile("[\u2010-\u2015\u2022\u2212]\\s")
# A comment that was more likely meant as text: `Ticket #5`, `No. # {{ … }}`.
_CUT_OFF = re.compile(r"[ \t]+#(?:[^\s#]|.*\{\{)")
_COMMENT = re.compile("#[^\n]*")
_FOLDERS = (("files", "roots"), ("files", "output"))
_BACKSLASHES = (
    "In double quotes, a backslash starts an escape. Use single quotes, or write / in a path."
)


class Document:
    def __init__(
        self, path: Path, environment: Mapping[str, str] | None, text: str | None = None
    ) -> None:
        """With no `environment` the file is plain data: `${VAR}` stays as it is."""
        self.path = path
        self.texts: list[Text] = []
        self.errors: list[tuple[Place, str]] = []
        self.warnings: list[tuple[Place, str]] = []
        self.environment = dict(environment or {})
        self._environment = environment
        self._places: dict[KeyPath, Place] = {}
        self._yaml = YAML(typ="safe", pure=True)
        self._text = mend_pasted(self._read() if text is None else text)
        root = self._compose(self._text)
        self.root: Json = self._build(root, ()) if root else None

    def problem(self, place: Place, message: str, *, warning: bool = False) -> Problem:
        where = ".".join(map(str, place.path))
        message = f"{where}: {message}" if where else message
        message = secrets.hide(message if message.endswith((".", "?")) else f"{message}.")
        return Problem(str(self.path), place.line, place.column, message, warning, place.path)

    def place_of(self, path: KeyPath) -> Place:
        """Return the place of the deepest key on this path that the file has."""
        found: KeyPath = ()
        for key in path:
            if (*found, key) in self._places:
                found = (*found, key)
        return self._places.get(found, Place())

    def as_written(self) -> Json:
        """Return the content with no variable filled in, so that it holds no secret."""
        return _written(self.root)

    def without_comments(self) -> str:
        """Return the file's text without its comments, which may hold a key. Lines stay put."""
        pieces, position = [], 0
        for token in YAML(typ="safe", pure=True).scan(self._text):
            start, end = max(token.start_mark.index, position), token.end_mark.index
            written = self._text[start:end]
            if getattr(token, "style", None) in ("|", ">"):
                header, newline, body = written.partition("\n")
                written = _COMMENT.sub("", header) + newline + body
            pieces += [_COMMENT.sub("", self._text[position:start]), written]
            position = max(start, end)
        return "".join(pieces)

    def _read(self) -> str:
        try:
            data = self.path.read_bytes()
        except OSError as error:
            raise self._fail(1, f"can't read the file: {error.strerror}. Check the path.") from None
        try:
            text = data.decode(encoding := encoding_of(BytesIO(data), str(self.path)))
        except FileError:
            raise self._fail(1, "this file is not text. Save it as plain text, in UTF-8.") from None
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise self._fail(line, "this line is not UTF-8. Save the file as UTF-8.") from None
        if not encoding.lower().startswith("utf"):
            guess = f"the file is not UTF-8, and was read as {encoding}. Save it as UTF-8"
            self.warnings.append((Place(), guess))
        return re.sub("\r\n?", "\n", text).removesuffix("\x1a")

    def _compose(self, text: str) -> Node | None:
        try:
            return self._yaml.compose(text)  # type: ignore[no-any-return]
        except MarkedYAMLError as error:
            mark = error.problem_mark
            line, fix = _fix(text.split("\n"), mark.line, (error.context_mark or mark).line)
            if "double-quoted" in str(error.context) and "escape" in str(error.problem):
                line, fix = mark.line, _BACKSLASHES
            raise self._fail(line + 1, f"not valid YAML: {error.problem}. {fix}") from None
        except (YAMLError, RecursionError) as error:
            line_number = text.count("\n", 0, getattr(error, "position", 0)) + 1
            cause = str(error).splitlines()[0]
            raise self._fail(line_number, f"not valid YAML: {cause}.") from None

    def _build(self, node: Node, path: KeyPath) -> Json:
        place = _place(node, path)
        self._places.setdefault(path, place)
        if len(path) > MAX_DEPTH or len(self._places) > MAX_VALUES:
            raise self._fail(place.line, "the file nests too deeply. Look for an alias to itself.")
        if isinstance(node, SequenceNode):
            return [self._build(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._build_mapping(node, path)
        if self._environment is not None and not getattr(node, "style", None):
            self._note_comment(node, place)
        if str(node.tag).endswith((":null", ":bool", ":int", ":float")):
            try:
                return self._yaml.constructor.construct_object(node)
            except (ValueError, KeyError):
                pass
        block = getattr(node, "style", None) in ("|", ">")
        written = well_formed(node.value)
        if self._environment is None:
            return Text.literal(written, place.below(int(block)))
        if not getattr(node, "style", None):
            self._note_typography(written, place)
        elif path[:2] in _FOLDERS and re.search("[\x00-\x1f]", written) and not block:
            self.warnings.append((place, f"this path holds a control character. {_BACKSLASHES}"))
        text = Text.parse(written, place.below(int(block)), self._environment)
        self.texts.append(text)
        return text

    def _note_comment(self, plain: Node, place: Place) -> None:
        if plain.value and _CUT_OFF.match(self._text, plain.end_mark.index):
            problem = (
                "YAML reads the `#` and the rest of the line as a comment. If that is part of the "
                "value, put the whole value in quotes. If not, put it on a line of its own"
            )
            self.warnings.append((place, problem))

    def _note_typography(self, plain: str, place: Place) -> None:
        if _CURLY_QUOTED.fullmatch(plain) or _BULLETED.match(plain):
            problem = (
                f"the {look_alike_in(plain)} is read as part of the text. Type a plain quote or "
                "dash in its place, or put plain quotes around it all"
            )
            self.warnings.append((place, problem))

    def _build_mapping(self, node: MappingNode, path: KeyPath) -> Json:
        if any(isinstance(key, MappingNode | SequenceNode) for key, _ in node.value):
            problem = 'YAML reads a bare {{ }} as a mapping. Put it in quotes: "{{ … }}"'
            self.errors.append((_place(node, path), problem))
            return ""
        built: dict[str, Json] = {}
        for key_node, value_node, inherited in _entries(node, 0):
            key = Text.literal(
                name := well_formed(str(key_node.value)), _place(key_node, (*path, name))
            )
            if self._environment is not None:
                self._note_typography(key, key.place)
            if key not in built:
                self._places[key.place.path] = key.place
                built[key] = self._build(value_node, key.place.path)
            elif not inherited:
                first = self._places[key.place.path].line
                self.errors.append((key.place, f"'{key}' is also set on line {first}. Keep one"))
        return built

    def _fail(self, line: int, message: str) -> FlowError:
        return FlowError([Problem(str(self.path), line, 1, message)])


def read_flow_document(
    path: Path, environment: Mapping[str, str], text: str | None = None
) -> Document:
    document = Document(path, environment, text)
    if not isinstance(document.root, dict):
        problem = "a flow file is a mapping with `name` and `nodes`. Try `init`"
        raise FlowError([document.problem(Place(), problem)])
    return document


def _fix(lines: list[str], line: int, context: int) -> tuple[int, str]:
    """Return the line that caused a syntax error, which may be an earlier one, and the fix."""
    text = "".join(lines[line : line + 1])
    if re.match(r" *\t", text):
        return line, "Indent with spaces, not tabs."
    if text.startswith("```"):
        return line, "Remove the lines of backticks, which are Markdown."
    for number in (line, line - 1, context):
        if odd := look_alike_in("".join(lines[number : number + 1])):
            return number, f"This line has a {odd}. If that is not in a text, type it again plain."
    return line, "Check the indentation, and put text that holds `: `, `#` or braces in quotes."


def _entries(node: Node, depth: int) -> Iterator[tuple[Node, Node, bool]]:
    """Yield a mapping's own entries, then those it inherits with `<<`."""
    merged: list[Node] = []
    for key, value in node.value:
        if str(key.tag).endswith(":merge"):
            merged += value.value if isinstance(value, SequenceNode) else [value]
        else:
            yield key, value, depth > 0
    for other in merged:
        if isinstance(other, MappingNode) and depth < 8:
            yield from _entries(other, depth + 1)


def _place(node: Node, path: KeyPath) -> Place:
    return Place(path, node.start_mark.line + 1, node.start_mark.column + 1)


def _written(value: Json) -> Json:
    if isinstance(value, dict):
        return [[str(key), _written(item)] for key, item in value.items()]
    if isinstance(value, list):
        return list(map(_written, value))
    return value.written if isinstance(value, Text) else value
