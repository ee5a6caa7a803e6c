"""Builds the search terms of a run from its words, and from tags such as its status and nodes.

All are in one full-text index, so any mix of filters is a single index query.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from agents_stream.core.jsonio import Json
from agents_stream.engine.records import Trace
from agents_stream.monitor.tally import ENDINGS, Labels, checks_matched

MAX_CHARACTERS = 4000
MAX_NAME = 200
# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{1,64}}")
_ACCENT = re.compile("[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """Split text into search words, without case or accents."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(text.casefold())


def text_of(value: Json) -> str:
    """Join the text and numbers in a value. Keys are left out, since every run has the same."""
    return " ".join(_leaves(value))[:MAX_CHARACTERS]


@lru_cache(maxsize=4096)
def tag(kind: str, name: str | bool) -> str:
    """Return the term for a status, a node or such. It holds `=`, so it is unlike any word."""
    # The index would split a term at an underscore.
    return f"{kind.replace('_', '')}={str(name).encode(errors='replace').hex()}"


def name_in(term: str) -> str:
    """Return the name that a tag was made from."""
    return bytes.fromhex(term.partition("=")[2]).decode()


def tags_of_step(trace: Trace, labels: Labels) -> list[str]:
    """Return what a step can be found by. A guardrail or a tool comes once for each time."""
    kinds: list[str] = [trace.status] if trace.status in ENDINGS else []
    kinds += ["model_call"] if trace.usage.model_calls else []
    kinds += ["memory_answer"] if trace.usage.memory_answers else []
    return [
        *(tag("step", kind) for kind in kinds),
        *(tag("label", f"{trace.node}.{output}={value}") for output, value in labels.items()),
        *(tag("guardrail", check) for check in checks_matched(trace)),
        *(tag("tool_error", tool) for tool in _tools_failed(trace)),
    ]


def _tools_failed(trace: Trace) -> Iterator[str]:
    # A guardrail that blocks a call ends its span with an error too.
    block = trace.error.message if trace.error and trace.status == "blocked" else None
    for span in trace.spans:
        if span.error not in (None, block) and (tool := span.attributes.get("gen_ai.tool.name")):
            yield str(tool)[:MAX_NAME]


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)[:MAX_CHARACTERS]
