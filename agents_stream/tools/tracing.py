"""Records on a call's span what its tool sends: an HTTP request, a command, SQL or a record."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from agents_stream.core.jsonio import Json, decode
from agents_stream.expressions.expression import Scope
from agents_stream.expressions.references import Reference
from agents_stream.guardrails.lookahead import note_named
from agents_stream.steps.spans import TOOL_REQUEST
from agents_stream.tools.action import Invocation

if TYPE_CHECKING:
    import httpx

_IMPLIED_HEADERS = ("host", "content-length")


def note_request(call: Invocation, **parts: Json) -> None:
    """Credentials and personal data are hidden later, as the trace is built."""
    # A template can put a value that only its key identifies where it has no key, as in a URL.
    note_named(call.step, [call.arguments, *(_read(each, call.scope) for each in call.reads)])
    call.span.attributes[TOOL_REQUEST] = parts


def note_http_request(call: Invocation, request: "httpx.Request") -> None:
    headers = {k: v for k, v in request.headers.items() if k not in _IMPLIED_HEADERS}
    note_request(call, method=request.method, url=str(request.url), headers=headers)
    if request.content:
        call.span.attributes[TOOL_REQUEST]["body"] = _body(request.content, headers)


def _body(content: bytes, headers: Mapping[str, str]) -> Json:
    with suppress(ValueError):
        return decode(content) if "json" in headers.get("content-type", "") else content.decode()
    return f"[left out: {len(content):,} bytes]"


def _read(reference: Reference, scope: Scope) -> Json:
    """Return what a reference reads, under the keys that lead to it."""

    def within(value: Json, keys: tuple[str | int, ...]) -> Json:
        if keys and not isinstance(value, str):
            with suppress(LookupError, TypeError):  # the rest may name a method
                return {keys[0]: within(value[keys[0]], keys[1:])}
        return value

    return within(scope.get(reference.name), reference.keys)
