"""How a node, a tool or a section of a flow file declares itself.

The declaration is a pydantic model. Validation, the studio's forms and docs/reference.md all
come from it.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    model_validator,
)

from agents_stream.core import settings
from agents_stream.core.jsonio import Json, kind_of
from agents_stream.core.source import Place, Text
from agents_stream.core.wording import closest, suggest

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w) ?")


@dataclass
class LoadContext:
    """Collects the scripts, errors and warnings that validators find in one file."""

    folder: Path
    scripts: list[Any] = field(default_factory=list)
    """Each `Script` that was found, to be checked once the whole file is read."""
    errors: list[tuple[Place, str]] = field(default_factory=list)
    warnings: list[tuple[Place, str]] = field(default_factory=list)
    templates: dict[tuple[str | int, ...], Any] = field(default_factory=dict)
    """Each `Template` that was found, by its path."""
    importer: Callable[[str], ModuleType] | None = None
    """Imports a deployed version's modules, in place of those in `folder`."""

    def mend_keys(self, given: dict[str, Json], known: list[str]) -> dict[str, Json]:
        """Report unknown keys, and return the mapping with near misses corrected.

        Validation then goes on, so that one pass finds every problem.
        """
        mended = {str(key): value for key, value in given.items() if key in known}
        for key in given:
            if key not in known:
                problem = f"unknown key '{key}'. {suggest(key, known)}"
                self.errors.append((Text.of(key).place, problem))
                if (meant := closest(key, known, cutoff=0.75)) and meant not in given:
                    mended[meant] = given[key]
        return mended


class Component(BaseModel):
    """A part of a flow file. Its fields are its keys, and their docstrings are their help."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=settings.field_descriptions,
        hide_input_in_errors=True,
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        return [info.alias or name for name, info in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _mend_keys(cls, given: Json, info: ValidationInfo) -> Json:
        if not isinstance(given, dict) or not info.context:
            return given
        return info.context.mend_keys(given, cls.known_keys())


Chosen = TypeVar("Chosen", bound=Component)


def type_name(given: Json, noun: str, key: str, choices: Callable[[], Iterable[str]]) -> str:
    """The value of the key that says which type a mapping is. Raises ValueError."""
    if not isinstance(given, dict):
        raise ValueError(f"expected a {noun}'s keys, got {kind_of(given)}")
    if key not in given:
        raise ValueError(f"the key '{key}' is missing. Use one of: {', '.join(choices())}")
    return str(given[key])


def choose_type(
    kinds: Mapping[str, type[Chosen]], given: Json, noun: str, key: str = "type"
) -> type[Chosen]:
    """The class that the mapping's `key` names, where plugins can add none. Raises ValueError."""
    name = type_name(given, noun, key, kinds.keys)
    if name not in kinds:
        raise ValueError(f"unknown {noun} {key} '{name}'. {suggest(name, kinds)}")
    return kinds[name]


def parse_duration(value: Any) -> float:
    """The seconds in a duration such as `1h30m`, or in a bare number. Raises ValueError."""
    text = str(value).strip()
    if re.fullmatch(r"\d+(?:\.\d+)?", text):
        seconds = float(text)
    elif text and not _AMOUNT.sub("", text):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _AMOUNT.findall(text))
    else:
        raise ValueError(f"'{text}' is not a duration. Write it like 500ms, 30s, 10m, 1h30m or 2d")
    if not 0 < seconds < 100 * 365 * _SECONDS["d"]:
        raise ValueError("a duration must be longer than 0 and shorter than 100 years")
    return seconds


def parse_share(text: str) -> float:
    """`10%` or `0.1`. A bare 1 or 10 could mean either."""
    found = re.fullmatch(r"(\d*[.,]?\d+)\s*(%)?", text.strip())
    share = float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else math.nan
    if not (found and (share <= 1 if found[2] else share < 1)):
        raise ValueError(f"'{text}' is not a share. Write it from 0% to 100%, with the % sign")
    return share


def as_list(given: Json) -> Json:
    return [given] if isinstance(given, str) else given


def check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,99}", name):
        mended = re.sub(r"[^a-z0-9]+", "_", name.lower()).lstrip("_0123456789")[:100] or "my_name"
        raise ValueError(
            f"'{name}' is not a valid name. Start with a lower-case letter and go on with "
            f"letters, digits or _, as in '{mended}'"
        )
    return name


def check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError(f"'{name}' is not a topic name. Use letters, digits, '.', '_' and '-'")
    return name


Duration: TypeAlias = Annotated[float, BeforeValidator(parse_duration), "duration"]
Name: TypeAlias = Annotated[str, AfterValidator(check_name)]
TopicName: TypeAlias = Annotated[str, AfterValidator(check_topic)]
