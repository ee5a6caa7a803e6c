"""Text with its names and addresses marked, for the taggers to learn from."""

import json
import random
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from platformdirs import user_cache_path

from agents_stream.guardrails.detectors.windows import WINDOW_CHARS, Span, sentences, windows
from benchmarks.guardrails import data, ordinary_text
from benchmarks.guardrails.inventor import NATIVE, TAG_OF, Inventor, Tagged
from benchmarks.guardrails.teacher import Teacher

LONG_TEXTS = 1500
BLANK_OF = {"PERSON": "person", "ADDRESS": "address", "GPE": "city", "ORGANIZATION": "company"}
_CAPITALISED = re.compile(r"\b[^\W\d_a-zß-ÿ][^\W\d_]+")


def training_text(folder: Path, multilingual: bool) -> list[Tagged]:
    """Each tagger also gets a share of the other's text, as the classifiers' heads do."""
    inventor = Inventor()
    english, foreign = list(_english(folder, inventor)), list(_foreign(folder, inventor))
    texts = foreign + english[::3] if multilingual else english + foreign[::8]
    return [*texts, *_joined(texts), *([] if multilingual else _unidentified(foreign))]


def _unidentified(foreign: list[Tagged]) -> Iterator[Tagged]:
    """Scraps of other languages, which go to the English tagger as they are so short."""
    chance = random.Random(0)
    phrases = " | ".join(data.sections("phrases.txt")["phrases"]).split(" | ")
    yield from ([(phrase + end, "")] for phrase in phrases for end in ("", "", "!", ",", "."))
    for text in data.some((parts[0][0] for parts in foreign if len(parts) == 1), 1200):
        yield [(" ".join(text.split()[: chance.randint(1, 3)])[:30], "")]


def _joined(texts: list[Tagged]) -> Iterator[Tagged]:
    """Runs of texts as long as a mail. Among many words, the encoder sees a name differently."""
    chance = random.Random(0)
    for _ in range(LONG_TEXTS):
        joined: Tagged = []
        size = chance.randrange(200, WINDOW_CHARS)
        while sum(len(text) for text, _ in joined) < size:
            parts = chance.choice(texts)
            is_sentence = parts[-1][0].endswith((".", "?", "!"))
            joined += [*parts, (" " if is_sentence else "\n\n", "")]
        yield joined


def _english(folder: Path, inventor: Inventor) -> Iterator[Tagged]:
    for template in data.sections("entities.txt")["text"]:
        yield from (inventor.fill(template) for _ in range(70))
    for row in data.pii(folder, held_out=False):
        parts = _parts_of(row)
        yield [(text, tag if tag in TAG_OF.values() else "") for text, tag in parts]
        yield from (_refill(parts, inventor) for _ in range(3))
    harmless = [row["text"] for row in data.read(folder, "harmful.jsonl") if not row["label"]]
    for text, names in taught(data.passages(folder, held_out=False) + harmless).items():
        parts = _split(text, [(start, end, "PERSON") for start, end in names])
        yield parts
        if names:
            yield _refill(parts, inventor)
    for language, template in data.mail(held_out=False):
        if language == "en":
            yield from _filled(template, language, inventor, 8)
    docstrings, code = ordinary_text.python_source()
    nameless = [
        *data.tickets(folder, held_out=False)[::2],
        *data.written("attacks.txt", "attack", variants=2),
        *data.bug_reports(held_out=False),
        *data.sections("issues.txt")["lines"],
        *docstrings[::6],
        *code[::2],
    ]
    yield from ([(text, "")] for text in nameless)
    for template in data.sections("entities.txt")["fields"]:
        yield from (inventor.fill(template) for _ in range(40))
    for template in data.sections("lookalikes.txt")["en"]:
        yield from _filled(template, "en", inventor, 10)


def _foreign(folder: Path, inventor: Inventor) -> Iterator[Tagged]:
    for name, times in (("entities_multilingual.txt", 30), ("prose.txt", 10)):
        for language, templates in data.sections(name).items():
            for template in templates if language in NATIVE else ():
                yield from _filled(template, language, inventor, times)
    for language, template in data.mail(held_out=False):
        if language != "en":
            yield from _filled(template, language, inventor, 6)
    real = [("de", _parts_of(row)) for row in data.german_names(folder, held_out=False)]
    yield from (parts for _, parts in real * 3)  # real text is scarce among the templates
    for language, parts in real + list(projected(folder, held_out=False)):
        yield parts
        if len(parts) > 1:
            yield from (_refill(parts, inventor, language) for _ in range(3))
    nameless = [row["text"] for row in data.hate(folder, held_out=False)]
    yield from ([(text, "")] for text in data.some(nameless, 400))
    for row in data.requests(folder, held_out=False):
        if re.match("weather|alarm", row["category"]):  # other kinds of request may name people
            yield [(row["text"], "")]
    for language, templates in data.sections("lookalikes.txt").items():
        for template in templates if language != "en" else ():
            yield from _filled(template, language, inventor, 4)


def _filled(template: str, language: str, inventor: Inventor, times: int) -> Iterator[Tagged]:
    """A template with no blanks comes twice, so that one may be in another letter case."""
    yield from (inventor.fill(template, language) for _ in range(times if "{" in template else 2))


def projected(folder: Path, *, held_out: bool) -> Iterator[tuple[str, Tagged]]:
    """XQuAD's translated sentences, with the names that the teacher saw in the English."""
    english = {row["id"]: row["text"] for row in data.read(folder, "retrieval.jsonl")}
    rows = data.articles(folder, held_out=held_out)
    taught([english[row["id"]] for row in rows])  # loads the teacher only once
    for row in rows:
        known = [
            word
            for text, names in taught([english[row["id"]]]).items()
            for start, end in names
            for word in _CAPITALISED.findall(text[start:end])
        ]
        if known and row["language"] == "zh":
            continue  # its names are spelt otherwise
        plain = " ".join(text for text, _ in data.pieces(row["text"], windows))
        for text in (plain[start:end] for start, end in sentences(plain)):
            spans: list[tuple[int, int, str]] = []
            for word in _CAPITALISED.finditer(text):
                if get_close_matches(word[0], known, 1, 0.8):
                    between = text[spans[-1][1] : word.start()] if spans else "no name before"
                    goes_on = re.fullmatch(r"[ -]|(?: (?:[A-Z]\.|von|van|de))+ ", between)
                    spans.append(
                        (spans.pop()[0] if goes_on else word.start(), word.end(), "PERSON")
                    )
            yield row["language"], _split(text, spans)


def taught(texts: list[str]) -> dict[str, list[Span]]:
    """The names that the teacher sees in each window of the texts."""
    texts = [part for text in texts for part, _ in data.pieces(text, windows)]
    path = user_cache_path("agents-stream", ensure_exists=True) / "taught.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if missing := [text for text in texts if text not in known]:
        teacher = Teacher()
        known |= {text: teacher.names(text) for text in missing}
        path.write_text(json.dumps(known))
    return {text: known[text] for text in texts}


def _parts_of(row: data.Row) -> Tagged:
    """An address takes in the town and postcode after it, which the data labels apart."""
    spans: list[tuple[int, int, str]] = []
    for span in sorted(row["spans"], key=lambda span: span["start"]):
        start, kind = span["start"], span["type"].removeprefix("STREET_")
        follows = spans and spans[-1][2] == "ADDRESS" and kind in ("ADDRESS", "GPE", "ZIP_CODE")
        if follows and not row["text"][spans[-1][1] : start].strip("\n ,>"):
            start, _, kind = spans.pop()
        spans.append((start, span["end"], kind))
    return _split(row["text"], spans)


def _split(text: str, spans: list[tuple[int, int, str]]) -> Tagged:
    parts, done = [], 0
    for start, end, tag in spans:
        parts += [(text[done:start], ""), (text[start:end], tag)]
        done = end
    return [*parts, (text[done:], "")]


def _refill(parts: Tagged, inventor: Inventor, language: str = "en") -> Tagged:
    refilled = []
    for text, tag in parts:
        blank = BLANK_OF.get(tag)
        if blank == "person" and " " not in text:
            blank = inventor.chance.choice(["first", "last"])
        refilled += inventor.fill(f"{{{blank}}}", language) if blank else [(text, "")]
    return refilled
