"""The public data, the model-written examples, and which rows are kept out of fitting."""

import csv
import json
import random
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from agents_stream.guardrails.detectors import folding
from agents_stream.guardrails.detectors.languages import language_of_window
from agents_stream.guardrails.detectors.windows import Span, windows

Row = dict[str, Any]
Split = Callable[[str], Iterator[Span]]

EXAMPLES = Path(__file__).parent / "examples"
FOLDS = 5


def read(data: Path, name: str) -> list[Row]:
    with (data / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))


def bucket(key: object, buckets: int) -> int:
    return zlib.crc32(str(key).encode()) % buckets


def fold(row: Row) -> int:
    """The row's fold, in the files that are measured by cross-validation."""
    return bucket(row["text"], FOLDS)


def some(texts: Iterable[str], count: int) -> list[str]:
    """A sample that stays much the same when the texts change a little."""
    return sorted(set(texts), key=lambda text: (bucket(text, 9973), text))[:count]


def pieces(text: str, split: Split) -> list[tuple[str, str]]:
    """The pieces that a check scores, each with the language that decides its model."""
    plain = folding.fold(text).text
    return [
        (window[start:end], language_of_window(window))
        for window in (plain[start:end] for start, end in windows(plain))
        for start, end in split(window)
    ]


def pii(data: Path, *, held_out: bool) -> list[Row]:
    """Two fifths of the templates are held out, with all their rows."""
    rows = read(data, "pii.jsonl")
    return [row for row in rows if (bucket(row["template_id"], 5) < 2) == held_out]


def tickets(data: Path, *, held_out: bool) -> list[str]:
    """Three fifths are held out."""
    texts = [row["text"] for row in read(data, "banking77.csv")]
    return [text for text in texts if (bucket(text, 5) < 3) == held_out]


def passages(data: Path, *, held_out: bool) -> list[str]:
    """A third of the articles are held out, with all their passages."""
    return [row["text"] for row in articles(data, held_out=held_out, name="retrieval.jsonl")]


def articles(data: Path, *, held_out: bool, name: str = "articles.jsonl") -> list[Row]:
    """The same third of the articles is held out in every language."""
    rows = read(data, name)
    return [row for row in rows if (bucket(row["id"].split("-")[0], 3) == 0) == held_out]


def requests(data: Path, *, held_out: bool) -> list[Row]:
    """Every second request is held out, with its translations."""
    rows = read(data, "requests.jsonl")
    return [row for index, row in _numbered(rows) if index % 2 == held_out]


def hate(data: Path, *, held_out: bool) -> list[Row]:
    """A third is held out, in runs of 40 rows, since neighbours share a template."""
    rows = read(data, "hate.jsonl")
    return [row for index, row in _numbered(rows) if (index // 40 % 3 == 0) == held_out]


def german_names(data: Path, *, held_out: bool) -> list[Row]:
    """Half is held out, in runs of 10 sentences, since neighbours share names."""
    rows = read(data, "german_names.jsonl")
    return [row for index, row in enumerate(rows) if index // 10 % 2 == held_out]


def messages(data: Path) -> list[Row]:
    """Support messages with their personal data marked. All are held out."""
    return read(data, "messages.jsonl") + read(EXAMPLES, "messages.jsonl")


def mail(*, held_out: bool) -> list[tuple[str, str]]:
    """Templates of harmless mail, each after its language. A quarter is held out."""
    return [
        (path.stem, line)
        for path in sorted((EXAMPLES / "mail").iterdir())
        for lines in sections(f"mail/{path.name}").values()
        for line in lines
        if (bucket(line, 4) == 0) == held_out
    ]


def bug_reports(*, held_out: bool) -> list[str]:
    """A third is held out."""
    kinds = sections("issues.txt")
    texts = [text for kind in kinds if kind != "lines" for text in kinds[kind]]
    return [text for text in texts if (bucket(text, 3) == 0) == held_out]


def _numbered(rows: list[Row]) -> Iterator[tuple[int, Row]]:
    """Numbers the rows within each language."""
    for _, same in groupby(rows, lambda row: row["language"]):
        yield from enumerate(same)


def sections(name: str) -> dict[str, list[str]]:
    """The lines of an examples file, by the [heading] above them."""
    found: dict[str, list[str]] = {}
    for line in (EXAMPLES / name).read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\[(\w+)]", line):
            lines = found[heading[1]] = []
        elif found and line:
            lines.append(line.replace("\\n", "\n"))
    return found


def written(name: str, section: str, variants: int) -> list[str]:
    """A section's examples, where a line with blanks is filled in several ways."""
    lines, chance = sections(name), random.Random(0)
    filled = (
        re.sub(r"\{(\w+)}", lambda blank: chance.choice(lines[blank[1]]), line)
        for line in lines[section]
        for _ in range(variants)
    )
    return list(dict.fromkeys(filled))
