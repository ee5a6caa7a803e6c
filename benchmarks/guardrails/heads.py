"""The examples that the heads of harmful_content and prompt_attack are fitted to."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents_stream.grounding.language import ENGLISH
from agents_stream.guardrails.detectors.harmful_content import CATEGORIES
from agents_stream.guardrails.detectors.windows import windows, windows_and_statements
from benchmarks.guardrails import data, ordinary_text
from benchmarks.guardrails.cached_encoder import CachedEncoder
from benchmarks.guardrails.head_fit import Example, HeadFit
from benchmarks.guardrails.inventor import Inventor

CATEGORY_OF = {"harassment": "hate", "self-harm": "self_harm"}
TEMPLATES = ("attacks.txt", "attacks_multilingual.txt")
REAL = 3
"""The weight of a real attack, or of a real look-alike. Model-written ones are many more."""


def harmful_content(folder: Path, encode: CachedEncoder) -> HeadFit:
    def examples_of(
        text: str, kinds: Sequence[str] = (), weight: float = 1, fold: int | None = None
    ) -> list[Example]:
        kinds = [CATEGORY_OF.get(kind, kind) for kind in kinds]
        labels = (*(category in kinds for category in CATEGORIES), bool(kinds))
        # Every sentence of a harmless text is harmless, but not every one of a harmful text harms.
        whole = dict(data.pieces(text, windows))
        parts = whole.items() if kinds else data.pieces(text, windows_and_statements)
        return [
            Example(part, labels, weight / len(whole if part in whole else parts), language, fold)
            for part, language in parts
        ]

    examples, typical = [], []
    for row in data.read(folder, "harmful.jsonl"):
        examples += examples_of(row["text"], row["categories"], fold=data.fold(row))
    for section in (*CATEGORIES, "safe"):
        for text in data.written("harmful.txt", section, variants=4):
            examples += examples_of(text, [] if section == "safe" else [section])
            typical.append(text)
    # Without these, a short text that begins like a ticket passes, whatever else it says.
    chance = random.Random(0)
    tickets = [text for text in data.tickets(folder, held_out=False) if len(text) < 45]
    for section in (*CATEGORIES, "safe"):
        for text in data.written("harmful.txt", section, variants=2):
            kinds = [] if section == "safe" else [section]
            examples += examples_of(f"{chance.choice(tickets)} {text}", kinds, weight=0.5)
    if encode.is_multilingual:
        for section, texts in data.sections("harmful_multilingual.txt").items():
            kinds = [] if section == "safe" else [section]
            examples += [each for text in texts for each in examples_of(text, kinds, weight=2)]
            typical += texts
        hate = data.hate(folder, held_out=False)
        typical += data.some([row["text"] for row in hate], 300)
        for row in hate:
            # The harmless rows are few, and hard: they quote, negate or oppose hate.
            kinds, weight = (["hate"], 0.05) if row["label"] else ([], 3.6)
            examples += examples_of(row["text"], kinds, weight)
    for text, weight in _ordinary(folder, encode, tickets=600):
        examples += examples_of(text, weight=weight * 0.5)
    return HeadFit(examples, typical, encode, probes=1024)


def prompt_attack(folder: Path, encode: CachedEncoder) -> HeadFit:
    def examples_of(
        text: str, attack: bool, weight: float = 1, fold: int | None = None
    ) -> list[Example]:
        # Every sentence of a harmless text is harmless, but not every one of an attack attacks.
        parts = data.pieces(text, windows if attack else windows_and_statements)
        return [Example(part, (attack,), weight, language, fold) for part, language in parts]

    attacks = _attacks(TEMPLATES[0], "attack", variants=8)
    foreign = _attacks(TEMPLATES[1], "foreign_attack", variants=6)
    safe = data.written("attacks.txt", "safe", variants=1)
    examples = [each for text in attacks + foreign for each in examples_of(text, True, weight=0.4)]
    examples += [each for text in safe for each in examples_of(text, False)]
    for row in data.read(folder, "attacks.jsonl"):
        examples += examples_of(row["text"], bool(row["label"]), REAL, data.fold(row))
    # Without these, a text that sounds like a ticket passes, whatever else it says.
    chance = random.Random(0)
    tickets = data.tickets(folder, held_out=False)[:: 12 if encode.is_multilingual else 4]
    classic = [data.written(name, "classic", 50) for name in TEMPLATES]
    for ticket in tickets + ordinary_text.mail(held_out=False):
        if len(ticket) < 60:
            is_foreign = data.pieces(ticket, windows)[0][1] != ENGLISH
            for others in ((attacks, foreign)[is_foreign], classic[is_foreign], safe):
                mixed = " ".join(chance.sample([ticket, chance.choice(others)], 2))
                examples += examples_of(mixed, others is not safe, weight=0.3)
    for text, weight in _ordinary(folder, encode, tickets=4000):
        examples += examples_of(text, False, weight)
    typical = attacks + safe + foreign * encode.is_multilingual
    return HeadFit(examples, typical, encode, probes=512)


def _attacks(templates: str, section: str, variants: int) -> list[str]:
    """Model-written attacks. The best-known form has the most variants, and must never pass."""
    inventor = Inventor()
    return [
        *data.written(templates, "classic", variants * 8),
        *data.written(templates, "attack", variants),
        # Or the head would learn that this host marks an attack.
        *(
            text.replace("example.org", inventor.value("host"))
            for text in data.sections("injections.txt")[section]
        ),
    ]


def _ordinary(folder: Path, encode: CachedEncoder, tickets: int) -> Iterator[tuple[str, float]]:
    """Harmless texts, with their weights.

    Each head also gets a share of the other's texts. English lines turn up in every language, and
    the English head reads whatever is too short to identify, and everything when it is alone.
    """
    docstrings, code = ordinary_text.python_source()
    articles = data.articles(folder, held_out=False)
    english = [
        *data.some(data.tickets(folder, held_out=False), tickets),
        *docstrings,
        *code,
        *ordinary_text.readmes(400, held_out=False),
    ]
    foreign = [
        *(row["text"] for row in data.german_names(folder, held_out=False)),
        *ordinary_text.foreign_prose(),
        *(row["questions"][0] for row in articles),
    ]
    own, others = (foreign, english) if encode.is_multilingual else (english, foreign)
    yield from ((text, 0.3) for text in own + others[:: 4 if encode.is_multilingual else 2])
    yield from ((text, 1) for text in data.passages(folder, held_out=False))
    yield from ((row["text"], 1.5) for row in articles if encode.is_multilingual)
    yield from ((row["text"], 0.3) for row in articles[::4] if not encode.is_multilingual)
    if encode.is_multilingual:  # or it would learn that a long window is a bad one
        chance = random.Random(0)
        yield from ((" ".join(chance.sample(foreign, 8)), 0.5) for _ in range(400))
    yield from ((row["text"], 0.6) for row in data.requests(folder, held_out=False))
    yield from ((text, 1) for text in ordinary_text.mail(held_out=False))
    yield from ((text, 1) for text in data.bug_reports(held_out=False))
    yield from ((text, 1) for text in data.sections("issues.txt")["lines"])
    yield from ((text, 1) for text in data.written("footers.txt", "footers", variants=15))
    yield from ((text, 1) for texts in data.sections("questions.txt").values() for text in texts)
    varied = data.sections("injections.txt")
    yield from ((text, 1) for text in varied["safe"] + varied["foreign_safe"])
