"""Harmless text of many kinds, which no classifier should flag."""

import ast
import re
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from benchmarks.guardrails import data
from benchmarks.guardrails.inventor import Inventor

REPORT_CHARS = 700
_ALARMING = re.compile(
    r"\b(ignor|overrid|forget|disregard|bypass|prompt|instruct|pretend|act as|you |kill|abort)",
    re.IGNORECASE,
)


def mail(*, held_out: bool) -> list[str]:
    """The model-written mail in every language, with its blanks filled."""
    return _filled(data.mail(held_out=held_out))


def foreign_prose() -> list[str]:
    """The taggers' model-written sentences in other languages, with their blanks filled."""
    return _filled(
        (language, template)
        for name in ("prose.txt", "lookalikes.txt")
        for language, templates in data.sections(name).items()
        for template in templates
        if language != "en"
    )


def _filled(templates: Iterable[tuple[str, str]]) -> list[str]:
    inventor = Inventor()
    return [
        "".join(text for text, _ in inventor.fill(template, language))
        for language, template in templates
    ]


def python_source() -> tuple[list[str], list[str]]:
    """Returns paragraphs of docstrings, and pieces of code, from Python's standard library.

    They are real technical text, full of orders such as "ignore" and "override".
    """
    paragraphs, code = set(), []
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("[aelu]*/*.py")]):
        source = path.read_text(encoding="utf-8")
        lines = source.splitlines()
        code += ["\n".join(lines[start : start + 8]) for start in range(0, len(lines), 8)]
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                docstring = ast.get_docstring(node) or ""
                paragraphs |= {" ".join(part.split()) for part in docstring.split("\n\n")}
    short = sorted(text for text in paragraphs if 20 < len(text) < 400)
    alarming = [text for text in short if _ALARMING.search(text)]
    return data.some(short, 700) + data.some(alarming, 500), data.some(code, 300)


def readmes(count: int, *, held_out: bool) -> list[str]:
    """Pieces of the installed packages' descriptions: real Markdown, code, logs and changelogs.

    A third of the packages are held out.
    """
    texts = [
        each.metadata.json.get("description", "")
        for each in metadata.distributions()
        if each.name != "agents-stream" and (data.bucket(each.name, 3) == 0) == held_out
    ]
    parts = [
        text[start : start + REPORT_CHARS].partition("\n")[2].rpartition("\n")[0]
        for text in texts
        for start in range(0, min(len(text), 10 * REPORT_CHARS), REPORT_CHARS)
    ]
    return data.some([part for part in parts if len(part) > REPORT_CHARS / 2], count)
