"""Fills the blanks of model-written templates with made-up values."""

import random
import re
from datetime import datetime

from faker import Faker
from faker.providers.person.ru_RU import translit

from benchmarks.guardrails import data

Tagged = list[tuple[str, str]]
"""A text in parts, each with its tag or an empty one."""

LOCALES = [
    *("en_US", "en_US", "en_US", "en_US", "en_GB", "en_GB", "en_IN", "en_AU", "en_CA", "en_NZ"),
    *("en_IE", "en_NG", "de_DE", "de_CH", "fr_FR", "es_ES", "es_MX", "it_IT", "pt_BR", "pt_PT"),
    *("nl_NL", "sv_SE", "no_NO", "da_DK", "fi_FI", "pl_PL", "cs_CZ", "hu_HU", "hr_HR", "sl_SI"),
    *("ro_RO", "tr_TR", "id_ID", "et_EE", "is_IS", "vi_VN", "zu_ZA"),
]
NATIVE = {
    "de": ["de_DE", "de_DE", "de_AT", "de_CH"],
    "fr": ["fr_FR", "fr_FR", "fr_CH", "fr_CA"],
    **{code: [f"{code}_{code.upper()}"] for code in ("es", "it", "nl", "pt", "pl")},
    "zh": ["zh_CN"],
}
LAST_DAY = datetime(2025, 1, 1)
REPLIES = ["ok", "OK", "yes", "No", "hi", "Hello", "thanks", "n/a", "none", "true", "done", "hmm"]
TAG_OF = dict.fromkeys(("person", "first", "last"), "PERSON")
TAG_OF |= dict.fromkeys(("address", "street"), "ADDRESS")


class Inventor:
    """Makes up values for the blanks of a template."""

    def __init__(self) -> None:
        Faker.seed(0)
        self.chance = random.Random(0)
        native = [locale for locales in NATIVE.values() for locale in locales]
        self._fakers = {locale: Faker(locale) for locale in [*LOCALES, *native, "ja_JP", "ru_RU"]}
        self._streets = data.sections("entities_multilingual.txt")

    def fill(self, template: str, language: str = "en") -> Tagged:
        parts = re.split(r"\{(\w+)}", template)
        return [
            (self.value(part, language), TAG_OF.get(part, "")) if index % 2 else (part, "")
            for index, part in enumerate(parts)
        ]

    def value(self, kind: str, language: str = "en") -> str:
        if language in NATIVE and (native := self._native_value(kind, language)):
            return native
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
            "host": english.domain_name,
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

    def _native_value(self, kind: str, language: str) -> str | None:
        """Most values in a text are of its own country, though fewer of the names."""
        is_name = TAG_OF.get(kind) == "PERSON"
        if self.chance.random() < (0.4 if is_name and language != "zh" else 0.1):
            return None
        pick = self.chance.choice
        local = self._fakers[pick(NATIVE[language])]
        space = "" if language == "zh" else " "

        def street() -> str:
            known = self._streets.get(f"{language}_street")
            if not known or self.chance.random() < 0.5:
                return local.street_address().replace("\n", " ")
            number = f"{self.chance.randrange(1, 150)}{pick(['', '', '', 'a', 'b', '/3', '-12'])}"
            return f"{number} {pick(known)}" if language == "fr" else f"{pick(known)} {number}"

        def address() -> str:
            if language not in ("de", "fr"):
                return local.address().replace("\n", pick(["\n", ", "]))
            before_town = pick([", ", ", ", "\n", " ", " in " if language == "de" else " à "])
            postcode = pick(["", *[f"{local.postcode()} "] * 4])
            return f"{street()}{before_town}{postcode}{local.city()}"

        def person() -> str:
            last = pick([local.last_name()] * 8 + [f"{local.last_name()}-{local.last_name()}"])
            if language == "fr" and self.chance.random() < 0.15:
                last = last.upper()
            return f"{local.first_name()} {last}" if space else local.name()

        makers = {
            "person": person,
            "first": local.first_name,
            "last": local.last_name,
            "street": street,
            "address": address,
            "city": local.city,
            "phone": local.phone_number,
            "date": lambda: local.date(pick(["%d.%m.%Y", "%d/%m/%Y", "%d.%m."]), LAST_DAY),
        }
        return makers[kind]() if kind in makers else None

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
