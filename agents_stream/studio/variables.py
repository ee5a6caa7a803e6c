"""Writes `${VAR}` again where a message quotes a variable's value, whatever the variable's name."""

import re
from collections.abc import Mapping

from agents_stream.core.jsonio import Json
from agents_stream.guardrails.subject import map_texts

# A shorter value would also match parts of ordinary words and numbers.
SHORTEST = 4


class Variables:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def learn(self, text: str, environment: Mapping[str, str]) -> None:
        """The variables that this text reads."""
        values = {environment.get(name, ""): name for name in re.findall(r"\$\{(\w+)", text)}
        self._names = self._names | {v: name for v, name in values.items() if len(v) >= SHORTEST}

    def hide(self, text: str) -> str:
        if not (names := self._names):
            return text
        pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", lambda m: f"${{{names[m[0]]}}}", text)

    def hide_within(self, value: Json) -> Json:
        return map_texts(value, self.hide)
