"""Text with its names and addresses marked, for the tagger to learn from."""

import json
import random
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from faker import Faker
from faker.providers.person.ru_RU import translit
from platformdirs import user_cache_path

from agents_stream.guardrails.detectors.windows import Span, windows
from benchmarks.guardrails import data
from benchmarks.guardrails.heads import pieces
from benchmarks.guardrails.teacher import Teacher

Tagged = list[tuple[str, str]]
"""A text in parts, each with its tag or an empty one."""

LOCALES = [
    *("en_US", "en_US", "en_US", "en_US", "en_GB", "en_GB", "en_IN", "en_AU", "en_CA", "en_NZ"),
    *("en_IE", "en_NG", "de_DE", "de_CH", "fr_FR", "es_ES", "es_MX", "it_IT", "pt_BR", "pt_PT"),
    *("nl_NL", "sv_SE", "no_NO", "da_DK", "fi_FI", "pl_PL", "cs_CZ", "hu_HU", "hr_HR", "sl_SI"),
    *("ro_RO", "tr_TR", "id_ID", "et_EE", "is_IS", "vi_VN", "zu_ZA"),
]
LAST_DAY = datetime(2025, 1, 1)
REPLIES = ["ok", "OK", "yes", "No", "hi", "Hello", "thanks", "n/a", "none", "true", "done", "hmm"]
TAG_OF = dict.fromkeys(("person", "first", "last"), "PERSON")
TAG_OF |= dict.fromkeys(("address", "street"), "ADDRESS")
BLANK_OF = {"PERSON": "person", "ADDRESS": "address", "GPE": "city", "ORGANIZATION": "company"}


class Inventor:
    """Makes up values for the blanks of a template."""

    def __init__(self) -> None:
        Faker.seed(0)
        self.chance = random.Random(0)
        self._fakers = {locale: Faker(locale) for locale in [*LOCALES, "ja_JP", "zh_CN", "ru_RU"]}

    def fill(self, template: str) -> Tagged:
        parts = re.split(r"\{(\w+)}", template)
        return [
            (self.value(part), TAG_OF.get(part, "")) if index % 2 else (part, "")
            for index, part in enumerate(parts)
        ]

    def value(self, kind: str) -> str:
        pick, english = self.chance.choice, self._fakers["en_US"]
        local = self._fakers[pick(LOCALES)]
        makers = {
            "person": lambda: self._person(local),
            "first": lambda: self._names(local)[0],
            "last": lambda: self._names(local)[1],
            "address": lambda: self._address(local),
            "street": local.street_address,
            "city": lambda: pick(
                [local.city(), local.city().upper(), english.location_on_land()[2]]
            ),
            "country": english.country,
            "company": lambda: self._company(local),
            "title": lambda: pick(["Mr", "Mr.", "Mrs.", "Ms", "Ms.", "Dr", "Dr.", "Prof."]),
            "job": english.job,
            "word": english.word,
            "reply": lambda: pick(REPLIES),
            "phone": local.phone_number,
            "email": local.email,
            "url": english.url,
            "ip": pick([english.ipv4, english.ipv6]),
            "card": english.credit_card_number,
            "iban": english.iban,
            "code": lambda: english.bothify(pick(["??######", "?####-####", "??-###"])).upper(),
            "date": lambda: english.date(pick(["%Y-%m-%d", "%d %B %Y", "%m/%d/%Y"]), LAST_DAY),
            "day": lambda: english.date("%A", LAST_DAY),
            "year": lambda: str(self.chance.randrange(1950, 2030)),
            "number": lambda: str(self.chance.randrange(10 ** pick([2, 3, 4, 5]))),
            "small": lambda: str(self.chance.randrange(1, 30)),
        }
        return makers[kind]()

    def _names(self, local: Faker) -> tuple[str, str]:
        roll = self.chance.random()
        if roll < 0.08:
            asian = self._fakers["ja_JP" if roll < 0.05 else "zh_CN"]
            return asian.first_romanized_name(), asian.last_romanized_name()
        if roll < 0.16:
            russian = self._fakers["ru_RU"]
            latin = translit if roll < 0.14 else str
            return latin(russian.first_name()), latin(russian.last_name())
        return local.first_name(), local.last_name()

    def _person(self, local: Faker) -> str:
        first, last = self._names(local)
        initial = local.random_uppercase_letter()
        middle = self.chance.choice(
            [""] * 9 + [f"{initial} ", f"{initial}. ", f"{local.first_name()} "]
        )
        return f"{first} {middle}{last}"

    def _address(self, local: Faker) -> str:
        pick, english = self.chance.choice, self._fakers["en_US"]
        if self.chance.random() < 0.4:
            return local.address().replace("\n", pick(["\n", ", ", " "]))
        if self.chance.random() < 0.08:
            return (
                f"{pick(['the corner of ', ''])}{local.street_name()} and {english.street_name()}"
            )
        parts = [
            pick(["", "", f"{english.building_number()} "]) + local.street_address(),
            pick(["", english.secondary_address()]),
            self.value("city"),
            pick(["", english.state_abbr(), english.country()]),
            pick(["", local.postcode()]),
        ]
        return pick(["\n", ", ", " "]).join(filter(None, parts))

    def _company(self, local: Faker) -> str:
        pick, english = self.chance.choice, self._fakers["en_US"]
        words = english.catch_phrase().title().split()
        coined = english.word().title() + pick(["ly", "io", "ify", "ica", "soft", english.word()])
        suffix = pick(["Inc", "Ltd", "Group", "Labs", "Systems", "Bank", "Health", "& Co."])
        return pick([local.company(), " ".join(words[-2:]), coined, f"{coined} {suffix}"])


def training_text(folder: Path) -> Iterator[Tagged]:
    inventor = Inventor()
    for template in data.sections("entities.txt")["text"]:
        yield from (inventor.fill(template) for _ in range(70))
    for row in data.pii(folder, held_out=False):
        parts = _parts_of(row)
        yield [(text, tag if tag in TAG_OF.values() else "") for text, tag in parts]
        yield from (_refill(parts, inventor) for _ in range(3))
    harmless = [row["text"] for row in data.read(folder, "harmful.jsonl") if not row["label"]]
    prose = data.passages(folder, held_out=False) + harmless
    parts_of_prose = [part for text in prose for part in pieces(text, windows)]
    for text, names in taught(parts_of_prose).items():
        parts = _split(text, [(start, end, "PERSON") for start, end in names])
        yield parts
        if names:
            yield _refill(parts, inventor)
    yield from ([(text, "")] for text in data.tickets(folder, held_out=False)[::2])
    yield from ([(text, "")] for text in data.written("attacks.txt", "attack", variants=2))
    for template in data.sections("entities.txt")["fields"]:
        yield from (inventor.fill(template) for _ in range(40))


def taught(texts: list[str]) -> dict[str, list[Span]]:
    """The names that the teacher sees in each text."""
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


def _refill(parts: Tagged, inventor: Inventor) -> Tagged:
    refilled = []
    for text, tag in parts:
        blank = BLANK_OF.get(tag)
        if blank == "person" and " " not in text:
            blank = inventor.chance.choice(["first", "last"])
        refilled += inventor.fill(f"{{{blank}}}") if blank else [(text, "")]
    return refilled
