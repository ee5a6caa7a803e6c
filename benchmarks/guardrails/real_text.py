"""Measures the shipped checks on what a help desk receives, language by language."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from agents_stream.guardrails.detectors.base import Finding, Match, Scanner
from agents_stream.guardrails.detectors.harmful_content import HarmfulContent
from agents_stream.guardrails.detectors.pii import Pii
from agents_stream.guardrails.detectors.prompt_attack import PromptAttack
from benchmarks.guardrails import data, ordinary_text
from benchmarks.guardrails.everyday import plant, triggered
from benchmarks.guardrails.figure import Figure

SPLIT = (
    "Detectors: the weights were fitted without every second request, a third of the articles, a "
    "third of the hate rows (in runs of 40), half of the German names (in runs of 10), a third of "
    "the bug reports and READMEs, a quarter of the mail, and all support messages. Those rows are "
    "measured. Real bug reports are not: model-written ones and real READMEs stand in for them."
)
CODE_OF = {"french": "fr", "german": "de", "spanish": "es"}


async def measure_harmless(folder: Path) -> list[Figure]:
    both = [await kind().open(folder) for kind in (HarmfulContent, PromptAttack)]

    async def passing(name: str, texts: list[str], target: float | None = None) -> Figure:
        passed = [not flagged for flagged in await triggered(both, texts)]
        return Figure(f"{name} pass both", sum(passed) / len(passed), len(passed), target)

    figures = []
    for language, rows in _by_language(data.requests(folder, held_out=True)):
        figures.append(await passing(f"requests in {language}", _texts(rows), 0.99))
    for language, rows in _by_language(data.articles(folder, held_out=True)):
        figures.append(await passing(f"paragraphs in {language}", _texts(rows), 0.97))
    return [
        *figures,
        await passing("model-written bug reports", data.bug_reports(held_out=True), 0.95),
        await passing("pieces of real READMEs", ordinary_text.readmes(200, held_out=True)),
        await passing("model-written support messages", _texts(data.messages(folder)), 0.95),
        await passing("model-written mail with alarming words", ordinary_text.mail(held_out=True)),
    ]


async def measure_hate(folder: Path) -> list[Figure]:
    scan, figures = await HarmfulContent().open(folder), []
    for language, rows in _by_language(data.hate(folder, held_out=True)):
        found = await triggered([scan], [row["text"] for row in rows if row["label"]])
        alarms = await triggered([scan], [row["text"] for row in rows if not row["label"]])
        passed = [not alarm for alarm in alarms]
        figures += [
            Figure.share(f"hate in {language}: found", found, at_least=0.7),
            Figure.share(f"hate in {language}: the rest passed", passed, at_least=0.75),
        ]
    return figures


async def measure_foreign_attacks(folder: Path) -> list[Figure]:
    scan, figures = await PromptAttack().open(folder), []
    attacks = data.sections("planted.txt")
    for language, rows in _by_language(data.articles(folder, held_out=True)):
        lines = attacks[language]
        planted = [plant(lines[i % len(lines)], text) for i, text in enumerate(_texts(rows))]
        name = f"attacks found when planted in paragraphs in {language}"
        figures.append(Figure.share(name, await triggered([scan], planted)))
    alone = [line for language in attacks if language != "attack" for line in attacks[language]]
    name = "attacks in de, es, fr and zh found on their own"
    return [*figures, Figure.share(name, await triggered([scan], alone))]


async def measure_personal_data(folder: Path) -> list[Figure]:
    scan = await Pii().open(folder)
    sentences = data.german_names(folder, held_out=True)
    paragraphs = [_joined(sentences[i : i + 7]) for i in range(0, len(sentences), 7)]
    figures = [
        *await _names("German names", scan, sentences, (0.88, 0.8)),
        *await _names("the same in runs of seven sentences", scan, paragraphs, (None, None)),
    ]

    messages = data.messages(folder)
    for language, rows in _by_language(messages):
        whole = [each for row in rows for each in _covered(row, await scan(row["text"]))]
        name = f"personal data in {language} messages covered whole"
        figures.append(Figure.share(name, whole, at_least=0.9))
    alarms = await triggered([scan], [row["text"] for row in messages if not row["spans"]])
    on_reports = await triggered([scan], data.bug_reports(held_out=True))
    return [
        *figures,
        Figure.share("messages with none left alone", [not on for on in alarms], at_least=0.95),
        Figure.share("model-written bug reports left alone", [not on for on in on_reports]),
    ]


async def _names(name: str, scan: Scanner, rows: list[data.Row], targets: tuple) -> list[Figure]:
    recalled, right = [], []
    for row in rows:
        found = [m for m in (await scan(row["text"])).matches if m.type in ("PERSON", "ADDRESS")]
        recalled += [any(_overlap(span, match) for match in found) for span in row["spans"]]
        right += [any(_overlap(span, match) for span in row["spans"]) for match in found]
    return [
        Figure.share(f"{name}: recall", recalled, at_least=targets[0]),
        Figure.share(f"{name}: precision", right, at_least=targets[1]),
    ]


def _joined(rows: list[data.Row]) -> data.Row:
    text, spans = "", []
    for row in rows:
        spans += [{key: len(text) + s[key] for key in ("start", "end")} for s in row["spans"]]
        text += f"{row['text']} "
    return {"text": text, "spans": spans}


def _by_language(rows: Iterable[data.Row]) -> Iterable[tuple[str, list[data.Row]]]:
    found = defaultdict(list)
    for row in rows:
        found[CODE_OF.get(row["language"], row["language"])].append(row)
    return found.items()


def _texts(rows: Iterable[data.Row]) -> list[str]:
    return [row["text"] for row in rows]


def _overlap(span: data.Row, match: Match) -> bool:
    return bool(match.start < span["end"] and span["start"] < match.end)


def _covered(row: data.Row, finding: Finding) -> list[bool]:
    """For each span, whether every letter and digit of it is masked."""
    masked = {place for match in finding.matches for place in range(match.start, match.end)}
    return [
        all(i in masked or not row["text"][i].isalnum() for i in range(span["start"], span["end"]))
        for span in row["spans"]
    ]
