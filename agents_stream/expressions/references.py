"""Finds what a piece of JavaScript reads from `$vars` and the other names."""

import re
from dataclasses import dataclass

from agents_stream.expressions.javascript import NAMES

_STEP = re.compile(
    r"""\s*(?:(\?\.|\.)\s*([A-Za-z_$][\w$]*)|(\?\.)?\[\s*(?:(\d+)|'([^'\\]*)'|"([^"\\]*)")\s*\])"""
)
_NAME = re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, NAMES))})(?![\w$])")
_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|(`(?:\\.|[^`\\])*`)""", re.DOTALL
)
UPSTREAM_FIELDS = ("key", "headers", "timestamp", "envelope")
"""The fields of `$metadata` that hold upstream's data."""
# These were no names of ours at first, so a script may have variables of its own by them.
_SHAREABLE = ("$conversation", "$event")
_DECLARATION = r"""(?x)
    \b(?:const|let|var|function)\s+(?:[{\[][^=;]*?)?%(name)s
    | %(name)s\s*=(?!=)
    | \([^()]*%(name)s[^()]*\)\s*=>
    | \b(?:function|catch)\b[^(){}]*\([^()]*%(name)s
"""


@dataclass(frozen=True)
class Reference:
    """A path such as `$vars.classify?.output.tags[0]`, as far as it is spelled out."""

    name: str
    keys: tuple[str | int, ...]
    optional: frozenset[int]
    """Indexes of the keys that follow a `?.`."""
    text: str
    line: int
    quoted: bool
    """Whether it seems to be inside a comment or a string."""
    has_fallback: bool
    """Whether `??` or `||` follows it."""

    @property
    def upstream_field(self) -> str | None:
        """The one of UPSTREAM_FIELDS that it names, if any."""
        is_upstream = self.name == "$metadata" and self.keys and self.keys[0] in UPSTREAM_FIELDS
        return str(self.keys[0]) if is_upstream else None


def find_references(source: str) -> list[Reference]:
    """Return every reference, even quoted ones: missing one would drop a variable that is read."""
    quoted = [range(*match.span()) for match in _NOT_CODE.finditer(source) if not match[1]]
    return [
        _follow(source, match, any(match.start() in span for span in quoted))
        for match in _NAME.finditer(source)
    ]


def declares(source: str, name: str) -> bool:
    """Whether the source seems to have a variable of its own by this name."""
    whole = rf"(?<![\w$]){re.escape(name)}(?![\w$.?\[])"
    return name in _SHAREABLE and bool(re.search(_DECLARATION % {"name": whole}, source))


def _follow(source: str, name: re.Match[str], quoted: bool) -> Reference:
    keys: list[str | int] = []
    optional = set()
    end = name.end()
    while step := _STEP.match(source, end):
        if source[step.end() :].lstrip().startswith("("):
            break  # a method, which may read all of what stands before it
        dot, attribute, optional_index, index, single, double = step.groups()
        if dot == "?." or optional_index:
            optional.add(len(keys))
        keys.append(int(index) if index else attribute or single or double or "")
        end = step.end()
    text, line = source[name.start() : end], source.count("\n", 0, name.start())
    has_fallback = source[end:].lstrip().startswith(("??", "||"))
    return Reference(name[0], tuple(keys), frozenset(optional), text, line, quoted, has_fallback)
