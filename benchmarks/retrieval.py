"""How often the right passage comes first, and how long a search of a large index takes.

python -m benchmarks.retrieval DATA_FOLDER
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import tempfile
import time
from contextlib import aclosing
from pathlib import Path
from unittest.mock import patch

import numpy as np

from agents_stream.core.http import Http
from agents_stream.grounding.index.build import build_index
from agents_stream.grounding.index.embedder import Embedder
from agents_stream.grounding.index.search import Index
from benchmarks.guardrails.figure import Figure

PASSAGES_PER_FILE = 50
FOLDERS = 10
THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.5)
TARGET = 0.93
LANGUAGES = {"en": "English", "de": "German", "es": "Spanish", "zh": "Chinese"}
SPLIT = (
    "Retrieval: each language's index holds all its passages. The method and its weights were "
    "chosen on the questions of articles 0, 4, 8 and so on, and the figures are for the others."
)


def read_rows(folder: Path) -> dict[str, list[dict]]:
    """Each language's passages, with their questions."""
    rows: dict[str, list[dict]] = {language: [] for language in LANGUAGES}
    for path in (folder / "retrieval.jsonl", *folder.glob("articles.jsonl")):
        with path.open(encoding="utf-8") as file:
            for row in map(json.loads, file):
                rows[row.get("language", "en")].append(row)
    return rows


def article(row: dict) -> int:
    return int(row["id"].partition("-")[0])


def held_out(rows: list[dict]) -> list[dict]:
    return [row for row in rows if article(row) % 4]


async def open_on(rows: list[dict], folder: Path, http: Http, *, quiet: bool = False) -> Index:
    """An index with the default settings, of a file for each row."""
    folder.mkdir()
    for row in rows:
        (folder / f"{row['id']}.txt").write_text(row["text"], "utf-8")
    began = time.process_time()
    report = await build_index(folder, folder.with_suffix(".index"))
    took = time.process_time() - began
    if not quiet:
        print(f"{len(rows)} files, {report.about.passages} passages, built in {took:.1f} s of CPU")
    return await Index.open(folder.with_suffix(".index"), http)


async def right_first(name: str, index: Index, rows: list[dict], **target: float) -> Figure:
    """How often a question of `rows` finds the file with its row's ID first."""
    outcomes = [
        (await index.search(question, 1))[0].passage.source == f"{row['id']}.txt"
        for row in rows
        for question in row["questions"]
    ]
    return Figure.share(name, outcomes, **target)


async def figures(folder: Path) -> list[Figure]:
    """Right passage first in each language, on the questions that SPLIT names."""
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        async with aclosing(Http()) as http:
            for language, rows in read_rows(folder).items():
                if not rows:
                    raise FileNotFoundError(f"{folder} has no passages in {LANGUAGES[language]}")
                index = await open_on(rows, Path(scratch, language), http, quiet=True)
                name = f"Right passage first, {LANGUAGES[language]}"
                target = {"at_least": TARGET} if language in ("de", "zh") else {}
                found.append(await right_first(name, index, held_out(rows), **target))
    return found


async def languages(rows: dict[str, list[dict]], scratch: Path, http: Http) -> None:
    """Asks each language's index, and one that mixes them, in every language."""
    print(SPLIT)
    # The files are translations of each other, and share their IDs.
    ids = {row["id"] for row in rows["de"]}
    asked = {key: [row for row in held_out(rows[key]) if row["id"] in ids] for key in rows}
    mixed = [row for row in rows["en"] if row["id"] not in ids]
    for turn, key in enumerate(("de", "es", "zh")):
        mixed += [row for row in rows[key] if article(row) % 3 == turn]
    for key in ("de", "es", "zh"):
        index = await open_on(rows[key], scratch / key, http)
        for language, name in LANGUAGES.items():
            print(await right_first(f"{LANGUAGES[key]}, asked in {name}", index, asked[language]))
    index = await open_on(mixed, scratch / "mixed", http)
    for language, name in LANGUAGES.items():
        own = [row for row in held_out(rows[language]) if row in mixed]
        others = [row for row in asked[language] if row not in mixed]
        print(await right_first(f"mixed, asked in {name}, passage in {name}", index, own))
        print(await right_first(f"mixed, asked in {name}, passage in another", index, others))


async def accuracy(rows: list[dict], scratch: Path, http: Http) -> None:
    index, ranks = await open_on(rows, scratch / "all", http), []
    for row in rows:
        for question in row["questions"]:
            sources = [hit.passage.source for hit in await index.search(question, 5)]
            right = f"{row['id']}.txt"
            ranks.append(sources.index(right) if right in sources else 5)
    for within in (1, 3, 5):
        count = sum(rank < within for rank in ranks)
        print(
            f"  right among the first {within}: {count} of {len(ranks)}, {count / len(ranks):.1%}"
        )


async def thresholds(rows: list[dict], folder: Path, http: Http) -> None:
    """Half of the articles are left out, so that their questions have no answer."""
    articles = sorted(set(map(article, rows)))[::2]
    kept = [row for row in rows if article(row) in articles]
    index, scores = await open_on(kept, folder, http), {True: [], False: []}
    for row in rows:
        for question in row["questions"]:
            scores[row in kept].append((await index.search(question, 1))[0].score)
    for threshold in THRESHOLDS:
        answered, others = (np.mean(np.array(scores[key]) >= threshold) for key in (True, False))
        print(f"  threshold {threshold}: a hit for {answered:.1%} of {len(scores[True])} questions "
              f"with an answer, and {others:.1%} of {len(scores[False])} without")  # fmt: skip


async def speed(rows: list[dict], scratch: Path, http: Http, size: int) -> None:
    """Passages are real sentences in new orders. Their vectors are random, which saves an hour
    and changes no cost, since a search multiplies the query with every one."""
    sentences = [each for row in rows for each in re.split(r"(?<=\.) ", row["text"])]
    chance, noise = random.Random(1), np.random.default_rng(1)
    for file in range(size // PASSAGES_PER_FILE):
        path = scratch / "large" / f"part{file % FOLDERS}" / f"{file}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        passages = (" ".join(chance.sample(sentences, 12))[:800] for _ in range(PASSAGES_PER_FILE))
        path.write_text("\n\n".join(passages), "utf-8")
    real = Embedder.passages

    async def random_vectors(embedder: Embedder, texts: list[str]) -> np.ndarray:
        width = (await real(embedder, ["a"])).shape[1]
        vectors = noise.standard_normal((len(texts), width), np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    with patch.object(Embedder, "passages", random_vectors):
        report = await build_index(scratch / "large", path := scratch / "large.index")
    began = time.perf_counter()
    index = await Index.open(path, http)
    print(
        f"{report.about.passages:,} passages, {path.stat().st_size / 1e6:.0f} MB, "
        f"loaded in {time.perf_counter() - began:.1f} s"
    )
    # No text is used twice, since the encoder remembers recent ones.
    questions = [f"{question} " for row in rows for question in row["questions"]]
    await timed("a question", index, [f"{each}?" for each in questions])
    await timed("with a path filter", index, [f"{each}!" for each in questions], ["part[0-4]/*"])
    await timed("400 characters", index, [row["text"][:400] for row in rows])


async def timed(what: str, index: Index, queries: list[str], paths: list[str] = ()) -> None:
    await index.search("warming up", 5, 0, paths)
    wall, cpu = [], []
    for query in queries:
        began = time.perf_counter(), time.process_time()
        assert len(await index.search(query, 5, 0, paths)) == 5
        wall.append((time.perf_counter() - began[0]) * 1000)
        cpu.append((time.process_time() - began[1]) * 1000)
    figures = [
        f"{clock} median {statistics.median(times):.1f} ms, p95 {np.percentile(times, 95):.1f} ms"
        for clock, times in (("wall", wall), ("CPU", cpu))
    ]
    print(f"  {what}, {len(queries)} searches: {'; '.join(figures)}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder that holds retrieval.jsonl and articles.jsonl"
    )
    parser.add_argument("--passages", type=int, default=100_000, help="0 skips the timing")
    arguments = parser.parse_args()
    by_language = read_rows(arguments.data)
    rows = by_language["en"]
    with tempfile.TemporaryDirectory() as scratch:
        async with aclosing(Http()) as http:
            await accuracy(rows, Path(scratch), http)
            await thresholds(rows, Path(scratch, "half"), http)
            if by_language["de"]:
                await languages(by_language, Path(scratch), http)
                for key in ("de", "zh"):
                    print(f"{LANGUAGES[key]}, with half of the articles left out")
                    await thresholds(by_language[key], Path(scratch, f"half-{key}"), http)
            if arguments.passages:
                await speed(rows, Path(scratch), http, arguments.passages)


if __name__ == "__main__":
    asyncio.run(main())
