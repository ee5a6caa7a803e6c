"""The public data, the model-written examples, and which rows are kept out of fitting."""

import csv
import json
import random
import re
import zlib
from pathlib import Path
from typing import Any

Row = dict[str, Any]

EXAMPLES = Path(__file__).parent / "examples"


def read(data: Path, name: str) -> list[Row]:
    with (data / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))


def bucket(key: object, buckets: int) -> int:
    return zlib.crc32(str(key).encode()) % buckets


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
    rows = read(data, "retrieval.jsonl")
    return [row["text"] for row in rows if (bucket(row["id"].split("-")[0], 3) == 0) == held_out]


def sections(name: str) -> dict[str, list[str]]:
    """The lines of an examples file, by the [heading] above them."""
    found: dict[str, list[str]] = {}
    for line in (EXAMPLES / name).read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\[(\w+)]", line):
            lines = found[heading[1]] = []
        elif found:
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
