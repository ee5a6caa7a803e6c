"""Hides the values of the flow's environment variables in API responses.

Each value is replaced by its `${VAR}`, whether or not the variable's name sounds like a secret.
"""

import re
from collections.abc import Mapping

from agents_stream.core.jsonio import Json

# Shorter values would also match ordinary words. That matters less in a message than in data.
SHORTEST_IN_MESSAGES = 4
SHORTEST_IN_DATA = 12
_MESSAGES = ("error", "detail", "paused", "outage", "degraded", "log", "problem")


class VariableRedactor:
    """Remembers the values of the variables that the flow reads, and replaces them in JSON."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None

    def learn(self, text: str, environment: Mapping[str, str]) -> None:
        """Remember the value of each `${VAR}` that a flow file's text mentions."""
        read = {environment.get(name, ""): name for name in re.findall(r"\$\{(\w+)", text)}
        self._names |= {value: name for value, name in read.items() if value}
        if values := sorted(self._names, key=len, reverse=True):
            self._pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, values))})(?!\w)")

    def found_in(self, text: str) -> dict[str, str]:
        """Return the values that `text` holds, each by the `${VAR}` that is shown for it."""
        found = self._pattern.findall(text) if self._pattern else []
        return {self._mark(value): value for value in found}

    def hide_within(self, value: Json, key: str = "") -> Json:
        """Return `value` with those values replaced. `key` is the key that `value` is under."""
        # A flow's name is part of its topics' names, so it is no secret.
        if self._pattern is None or (key == "flow" and isinstance(value, str)):
            return value
        if isinstance(value, dict):
            # An event may have a `message` too, so only a problem's counts as an error message.
            is_problem = bool(value.keys() & {"code", "warning"})
            return {
                k: self.hide_within(v, "error" if is_problem and k == "message" else k)
                for k, v in value.items()
            }
        if isinstance(value, list):
            return [self.hide_within(item, key) for item in value]
        if not isinstance(value, str):
            return value
        shortest = SHORTEST_IN_MESSAGES if key in _MESSAGES else SHORTEST_IN_DATA
        return self._pattern.sub(
            lambda found: self._mark(found[0]) if len(found[0]) >= shortest else found[0], value
        )

    def _mark(self, value: str) -> str:
        return f"${{{self._names[value]}}}"


# One per process, as the environment is.
variables = VariableRedactor()
