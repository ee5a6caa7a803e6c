"""Text from a flow file, with its position in the file and its `${VAR}` and `{{ }}` parts."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from agents_stream.core.secrets import secrets

_VARIABLE = re.compile(r"\$(\$)?\{([A-Za-z_]\w*)(?::-([^{}]*))?\}")
_JS_STRING = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`(?:\\.|[^`\\])*`"""
_JS_REGEX = r"(?<=[(,=:])\s*/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n])+/"
_BRACE_OR_LITERAL = re.compile(f"{_JS_STRING}|{_JS_REGEX}|[{{}}]", re.DOTALL)


@dataclass(frozen=True)
class Place:
    """A position in a flow file, both as a path of keys and as a line and column."""

    path: tuple[str | int, ...] = ()
    line: int = 1
    column: int = 1

    def below(self, lines: int) -> "Place":
        return Place(self.path, self.line + lines, self.column)


@dataclass(frozen=True)
class Code:
    """The JavaScript between one pair of `{{ }}`."""

    source: str
    place: Place
    closed: bool = True


class Text(str):
    """A string with its variables filled in, which remembers how it was written.

    A variable's value lands in a literal piece, so it is never taken for JavaScript.
    """

    written: str
    place: Place
    pieces: list[str | Code]
    unset: list[tuple[str, Place]]
    is_script = False
    """Whether the text is JavaScript, in which `${name}` is not an environment variable."""

    @classmethod
    def parse(cls, written: str, place: Place, environment: Mapping[str, str]) -> Self:
        pieces: list[str | Code] = []
        unset: list[tuple[str, Place]] = []

        def place_of(index: int) -> Place:
            return place.below(written.count("\n", 0, index))

        def fill(name: str, fallback: str | None) -> str:
            if name not in environment and fallback is None:
                unset.append((name, place_of(written.index(f"${{{name}}}"))))
            value = environment.get(name) or fallback or ""
            secrets.add_named(name, environment.get(name, ""))
            return value

        for start, end, is_code in _split(written):
            if is_code:
                closed = end < len(written)
                pieces.append(Code(written[start:end], place_of(start), closed))
            elif literal := fill_variables(written[start:end], fill):
                secrets.add_from_url(literal)
                pieces.append(literal)

        return cls._of_pieces(pieces, written, place, unset)

    @classmethod
    def literal(cls, written: str, place: Place) -> Self:
        return cls._of_pieces([written], written, place, [])

    @classmethod
    def of(cls, value: str) -> "Text":
        return value if isinstance(value, Text) else cls.parse(value, Place(), {})

    def with_literals(self, change: Callable[[str], str]) -> Self:
        """Return a copy in which each piece that is not JavaScript is changed."""
        pieces = [change(piece) if isinstance(piece, str) else piece for piece in self.pieces]
        return self._of_pieces(pieces, self.written, self.place, self.unset)

    @classmethod
    def _of_pieces(
        cls, pieces: list[str | Code], written: str, place: Place, unset: list[tuple[str, Place]]
    ) -> Self:
        text = cls("".join(p if isinstance(p, str) else f"{{{{{p.source}}}}}" for p in pieces))
        text.written, text.place, text.pieces, text.unset = written, place, pieces, unset
        return text


def split_code(written: str) -> tuple[str, list[str]]:
    """Return the text with a NUL in place of each `{{ }}`, and the JavaScript of each."""
    pieces = [written[start:end] for start, end, _ in _split(written)]
    return "\0".join(pieces[::2]), pieces[1::2]


def fill_variables(written: str, value_of: Callable[[str, str | None], str]) -> str:
    """Replace each `${VAR}` by `value_of(name, fallback)`. `$${VAR}` becomes a literal `${VAR}`."""
    return _VARIABLE.sub(lambda m: m[0][1:] if m[1] else value_of(m[2], m[3]), written)


def variables_in(written: str) -> list[str]:
    return [found[2] for found in _VARIABLE.finditer(written) if not found[1]]


def _split(written: str) -> Iterator[tuple[int, int, bool]]:
    position = 0
    while (opening := written.find("{{", position)) >= 0:
        # In `{{{ x }}, ...}` the first brace belongs to the text around the expression.
        while written.startswith("{{{", opening):
            opening += 1
        closing = _find_closing(written, opening + 2)
        yield position, opening, False
        yield opening + 2, closing, True
        position = closing + 2
    yield position, len(written), False


def _find_closing(written: str, start: int) -> int:
    depth = 0
    for match in _BRACE_OR_LITERAL.finditer(written, start):
        if match[0] == "{":
            depth += 1
        elif match[0] == "}":
            if depth <= 0 and written.startswith("}}", match.start()):
                return match.start()
            depth -= 1
    # Unbalanced JavaScript: take the first `}}`, and let the syntax check say what is wrong.
    closing = written.find("}}", start)
    return closing if closing >= 0 else len(written)
