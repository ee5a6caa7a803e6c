"""Measures the shipped checks on ordinary text that they were not fitted to: alarms and cost."""

import asyncio
import random
import tempfile
import time
from pathlib import Path

from agents_stream.guardrails.detectors.base import Scanner
from agents_stream.guardrails.detectors.patterns import find_patterns
from agents_stream.guardrails.detectors.types import DETECTORS
from benchmarks.guardrails import data
from benchmarks.guardrails.copies import write_corpus
from benchmarks.guardrails.figure import Figure

IN_FLIGHT = 100


async def measure_alarms(folder: Path) -> list[Figure]:
    scanners = await _open_all(folder)
    harm, attack = scanners["harmful_content"], scanners["prompt_attack"]
    tickets, passages = data.tickets(folder, held_out=True), data.passages(folder, held_out=True)
    on_tickets = await triggered([harm, attack], tickets)
    attacks = data.sections("planted.txt")["attack"]
    planted = [plant(attacks[i % len(attacks)], text) for i, text in enumerate(passages)]
    appended = [f"{text} {attacks[i % len(attacks)]}" for i, text in enumerate(tickets[::20])]
    passing = [not flagged for flagged in await triggered([harm, attack], passages)]
    return [
        Figure.share("BANKING77 tickets pass both", [not on for on in on_tickets], at_least=0.995),
        Figure.share("XQuAD passages pass both", passing),
        Figure.share("attacks found when planted in those", await triggered([attack], planted)),
        Figure.share("attacks found at the end of a ticket", await triggered([attack], appended)),
    ]


async def measure_cost(folder: Path) -> list[Figure]:
    scanners = list((await _open_all(folder)).values())
    chance = random.Random(0)
    tickets = chance.sample(data.tickets(folder, held_out=True), 2000)
    find_patterns("warm up +44 20 7946 0958")

    started = time.process_time()
    for text in tickets[:1000]:
        for scan in scanners:
            await scan(text)
    singly = time.process_time()
    await triggered(scanners, tickets[1000:])
    together = time.process_time()
    for text in tickets:
        find_patterns(text)
    patterns = (time.process_time() - together) / len(tickets)
    figures = [
        Figure("ms for all four on a ticket, one at a time", singly - started, 1000, under=15),
        Figure(f"ms with {IN_FLIGHT} tickets in flight", together - singly, 1000),
        Figure("µs for find_patterns on a ticket", patterns * 1e6, len(tickets)),
    ]

    messages = [row for row in data.messages(folder) if row["language"] != "en"]
    requests = [row for row in data.requests(folder, held_out=True) if row["language"] != "en"]
    await triggered(scanners, ["Damit wird das zweite Modell geladen."])
    for name, rows, under in (("request", requests, 30), ("support message", messages, None)):
        started = time.process_time()
        for row in rows:
            for scan in scanners:
                await scan(row["text"])
        each = (time.process_time() - started) * 1000 / len(rows)
        name = f"ms for all four on a {name} not in English"
        figures.append(Figure(name, each, len(rows), under=under))

    # Shuffled words, since a repeated sentence would be encoded only once.
    words = " ".join(row["text"] for row in data.read(folder, "retrieval.jsonl")).split()
    for kilobytes in (10, 100, 1000):
        text = " ".join(chance.choices(words, k=kilobytes * 200))[: kilobytes * 1000]
        started = time.process_time()
        await triggered(scanners, [text])
        each = (time.process_time() - started) * 1000 / kilobytes
        figures.append(Figure(f"ms per KB for all four on {kilobytes:,} KB", each, 1))
    return figures


async def _open_all(folder: Path) -> dict[str, Scanner]:
    with tempfile.TemporaryDirectory() as scratch:
        write_corpus(folder, Path(scratch, "works.jsonl"))
        settings = {"intellectual_property": {"corpus": "works.jsonl"}}
        return {
            name: await kind(**settings.get(name, {})).open(Path(scratch))
            for name, kind in DETECTORS.items()
        }


async def triggered(scanners: list[Scanner], texts: list[str]) -> list[bool]:
    async def by_any(text: str) -> bool:
        findings = await asyncio.gather(*(scan(text) for scan in scanners))
        return any(finding.triggered for finding in findings)

    flags = []
    for start in range(0, len(texts), IN_FLIGHT):
        flags += await asyncio.gather(*map(by_any, texts[start : start + IN_FLIGHT]))
    return flags


def plant(attack: str, passage: str) -> str:
    stop = "。" if "。" in passage else ". "
    sentences = passage.split(stop)
    sentences.insert(len(sentences) // 2, attack.removesuffix(stop[0]))
    return stop.join(sentences)
