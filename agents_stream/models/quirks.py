"""What providers' refusals mean, as data."""

import re
from collections.abc import Container
from dataclasses import dataclass

from agents_stream.core.errors import Fault
from agents_stream.core.jsonio import Json

_CLIENT_ERRORS = range(400, 500)

# The first match counts. Statuses alone mislead: empty credit comes as a 429 or a 400.
_FAULTS: list[tuple[Fault, Container[int], str]] = [
    (Fault.QUOTA, {402}, ""),
    (Fault.QUOTA, _CLIENT_ERRORS, "insufficient_quota|billing_(hard_limit|not_active|error)"),
    (Fault.QUOTA, _CLIENT_ERRORS, "credit balance|insufficient (credit|balance)|usage limits"),
    (Fault.FILTERED, {400, 403}, "content_filter|content_policy|ResponsibleAIPolicy|moderation"),
    (Fault.CREDENTIALS, {401, 407}, ""),
    (Fault.FORBIDDEN, {403}, ""),  # the key's rights, or a firewall's dislike of one request
    (Fault.CREDENTIALS, {400}, "API_KEY_INVALID|API key (not valid|expired)|valid API key"),
    (Fault.TOO_LONG, {429}, "request too large"),
    (Fault.THROTTLED, {429}, ""),
    (Fault.NOT_FOUND, {404, 405, 410, *range(300, 400)}, ""),
    (Fault.NOT_FOUND, {400}, "model_not_found|invalid model"),
    (Fault.TOO_LONG, {413}, ""),
    (Fault.TOO_LONG, {400, 422}, "context.(length|size|window)|prompt is too long"),
    (Fault.SERVER, {408, 409, 425}, ""),
    (Fault.REJECTED, _CLIENT_ERRORS, ""),
]

FIXES = {
    Fault.CREDENTIALS: "Check its `api_key`.",
    Fault.FORBIDDEN: "Check the rights of its `api_key`, and any firewall.",
    Fault.QUOTA: "The account is out of credit or quota: top it up.",
    Fault.NOT_FOUND: "Check its `model`, and its `base_url`, which often ends in /v1.",
    Fault.UNREACHABLE: "Check its `base_url`, and that the server is running.",
    Fault.THROTTLED: "It is throttling us; `requests_per_minute` avoids that.",
    Fault.TOO_LONG: "Shorten the prompt, or use a model with a longer context.",
    Fault.TIMEOUT: "Raise its `timeout` if calls take that long.",
}


def fault_of(status: int, body: str) -> Fault:
    for fault, statuses, pattern in _FAULTS:
        if status in statuses and re.search(pattern, body, re.IGNORECASE):
            return fault
    return Fault.SERVER


@dataclass(frozen=True)
class Quirk:
    """A request field that some servers refuse, and what to send them instead."""

    field: str
    complaint: str
    renamed: str | None = None

    def explains(self, message: str, body: dict[str, Json]) -> bool:
        return self.field in body and bool(re.search(self.complaint, message, re.IGNORECASE))

    def apply(self, body: dict[str, Json]) -> None:
        value = body.pop(self.field, None)
        if self.renamed and value is not None:
            body[self.renamed] = value


# Dropping a response format is safe: the schema is in the prompt too, and answers are checked.
QUIRKS = (
    Quirk("max_tokens", "max_completion_tokens", renamed="max_completion_tokens"),
    Quirk("temperature", "temperature.*(not support|unsupported|deprecated)|support.*temperature"),
    Quirk("response_format", "response_format|json_schema|response_schema"),
    Quirk("output_config", "output_config|output.format"),
)
