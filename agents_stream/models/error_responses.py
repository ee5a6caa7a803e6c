"""Classifies providers' HTTP error responses as faults, by a table of rules."""

import re
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from agents_stream.core.errors import Fault
from agents_stream.core.jsonio import Json, as_text, decode_mended

_CLIENT_ERRORS = range(400, 500)
_REDIRECTS = range(300, 400)


class _Rule(NamedTuple):
    """Matches a status, together with one of `codes` or the `phrase` if the rule has either."""

    fault: Fault
    statuses: Container[int]
    codes: Collection[str] = ()
    phrase: str = ""


# The first match counts. Statuses alone mislead: empty credit comes as a 429 or a 400.
_RULES = (
    _Rule(Fault.QUOTA, {402}),
    _Rule(
        Fault.QUOTA,
        _CLIENT_ERRORS,
        {"insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "billing_error"},
        "(your )?credit balance is too low|insufficient (credit|balance)"
        "|(you have reached your (specified )?(workspace )?)?API usage limits",
    ),
    _Rule(
        Fault.MALFORMED,
        {400, 500},
        {"tool_use_failed", "json_validate_failed", "output_parse_failed"},
        "^error parsing tool call|^failed to parse input at pos",
    ),
    _Rule(
        Fault.FILTERED,
        {400, 403},
        {"content_filter", "content_policy_violation", "responsibleaipolicyviolation"},
        "content.?(filter|policy|management policy)|moderation|flagged as potentially violating",
    ),
    _Rule(Fault.CREDENTIALS, {401, 407}),
    _Rule(Fault.FORBIDDEN, {403}),  # the key lacks a right, or a firewall blocked one request
    _Rule(
        Fault.CREDENTIALS,
        {400},
        {"api_key_invalid"},
        "API key (not valid|expired)|(please pass a )?valid API key",
    ),
    _Rule(Fault.TOO_LONG, {429}, phrase="request too large"),
    _Rule(Fault.THROTTLED, {429}),
    _Rule(Fault.NOT_FOUND, {404, 405, 410, *_REDIRECTS}),
    _Rule(Fault.NOT_FOUND, {400}, {"model_not_found", "invalid_model"}, "invalid model"),
    _Rule(Fault.TOO_LONG, {413}),
    _Rule(
        Fault.TOO_LONG,
        {400, 422},
        {"context_length_exceeded", "exceed_context_size_error"},
        "context.(length|size|window)|prompt is too long|input token count .* exceeds",
    ),
    _Rule(Fault.REJECTED, {500}, phrase="^tools param requires|^image input is not supported"),
    _Rule(Fault.SERVER, {408, 409, 425}),
    _Rule(Fault.REJECTED, _CLIENT_ERRORS),
)

FIXES = {
    Fault.CREDENTIALS: "Check its `api_key`.",
    Fault.FORBIDDEN: "Check the rights of its `api_key`, and any firewall.",
    Fault.QUOTA: "The account is out of credit or quota: top it up.",
    Fault.NOT_FOUND: "Check its `model`, and its `base_url`, which often ends in /v1.",
    Fault.UNREACHABLE: "Check its `base_url`, and that the server is running.",
    Fault.THROTTLED: "It is throttling us; `requests_per_minute` avoids that.",
    Fault.TOO_LONG: "Shorten the prompt, or use a model with a longer context.",
    Fault.TIMEOUT: "Raise its `timeout` if calls take that long.",
    Fault.UNFINISHED: "If that means a whole reply, add it to the model's `finish_reasons`.",
}
ENTRA_FIXES = dict.fromkeys(
    (Fault.CREDENTIALS, Fault.FORBIDDEN),
    "Check the AZURE_ variables, and that the identity is a Cognitive Services OpenAI User.",
)

_MESSAGES = ("message", "msg", "error", "detail")
_CODES = ("code", "type", "status", "reason")
_CAUSES = ("error", "errors", "innererror", "detail", "details", "metadata")


@dataclass(frozen=True)
class ErrorResponse:
    """A provider's error response. Only its error fields are read: others can echo the request."""

    status: int
    body: Json
    sent: str
    """The text of the conversation that was sent."""

    @cached_property
    def fault(self) -> Fault:
        codes = {code.casefold() for code in self._fields(*_CODES)}
        for rule in _RULES:
            if self.status in rule.statuses and (
                not (rule.codes or rule.phrase)
                or not codes.isdisjoint(rule.codes)
                or (rule.phrase and self.says(rule.phrase))
            ):
                return rule.fault
        return Fault.SERVER

    @cached_property
    def message(self) -> str:
        return " ".join((": ".join(self._fields(*_MESSAGES)) or as_text(self.body)).split())

    @property
    def retry_delay(self) -> float | None:
        """The seconds to wait, which Gemini gives in the body rather than in a header."""
        delays = (re.fullmatch(r"(\d+(?:\.\d+)?)s", each) for each in self._fields("retryDelay"))
        return next((float(delay[1]) for delay in delays if delay), None)

    def says(self, pattern: str) -> bool:
        """Return whether an error message matches `pattern`.

        Words that the request holds too may be an echo, so they count only at a message's start.
        """
        return any(
            not found.start() or found[0].casefold() not in self.sent.casefold()
            for message in self._fields(*_MESSAGES, "param")
            for found in re.finditer(pattern, message, re.IGNORECASE)
        )

    def _fields(self, *names: str) -> list[str]:
        errors = list(_errors(self.body))
        return [each[name] for each in errors for name in names if isinstance(each.get(name), str)]


def parsed(text: str) -> Json:
    """Parse an error's body as JSON, or else wrap the text as `{"message": text}`."""
    try:
        body = decode_mended(text)
    except ValueError:
        body = None
    return body if isinstance(body, dict | list) else {"message": text}


def _errors(body: Json) -> Iterator[dict[str, Json]]:
    """Yield the error object and all the causes nested in it."""
    if isinstance(body, list):
        for each in body:
            yield from _errors(each)
    elif isinstance(body, dict):
        yield body
        for name in _CAUSES:
            yield from _errors(body.get(name))
        if isinstance(upstream := body.get("raw"), str):  # as OpenRouter passes an error on
            yield from _errors(parsed(upstream))
