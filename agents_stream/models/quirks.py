"""Request fields that some servers reject, and the error messages by which that is recognised."""

from dataclasses import dataclass

from agents_stream.core.jsonio import Json


@dataclass(frozen=True)
class Quirk:
    """A field to drop, or to send as `renamed`, once a server's error matches `complaint`."""

    field: str
    """The field's dotted path in the request's body."""
    complaint: str
    renamed: str | None = None

    def apply(self, body: dict[str, Json]) -> dict[str, Json]:
        name, _, inner = self.field.partition(".")
        if name not in body:
            return body
        rest = {key: value for key, value in body.items() if key != name}
        if inner:
            kept = {key: value for key, value in (body[name] or {}).items() if key != inner}
            return body | {name: kept} if kept else rest
        return rest | {self.renamed: body[name]} if self.renamed else rest


_FORMAT = r"(response.format|json.schema|output.format|text.format|structured output)"
_NO_FORMATS = (
    rf"{_FORMAT}.*(unavailable|not (supported|available) (with|by|for|on) (this |the )?model)"
    rf"|(does ?n[o']t support|unknown (field|parameter)|unrecognized request argument).*{_FORMAT}"
    r"|^output_config(\.format)?: extra inputs"
)
_FORMAT_FIELDS = ("response_format", "output_config.format", "text.format")

# Once learnt, these apply to every request to the model, whichever agent sends it.
QUIRKS = (
    Quirk("max_tokens", "max_completion_tokens", renamed="max_completion_tokens"),
    Quirk("temperature", "temperature.*(not support|unsupported|deprecated)|support.*temperature"),
    Quirk("include", "encrypted content is not supported"),
    *(Quirk(field, _NO_FORMATS) for field in _FORMAT_FIELDS),
)
# Doing without a response format is safe: the schema is in the prompt too, and answers are checked.
NO_FORMAT = tuple(Quirk(field, "") for field in _FORMAT_FIELDS)

SCHEMA_COMPLAINT = (
    r"response.format|output_config|output.format|text\.format|(json|input|response).schema"
    r"|invalid schema|schema is too|function_declarations|grammar|generation_config\.response"
)
# The server rejects reasoning that was sent back to it. That happens after a change of account or
# of the prompt, or when the reasoning came from a fallback with the same model name.
FOREIGN_REASONING = (
    "encrypted content .*could not be (verified|decrypted)"
    "|bound to a different conversation|invalid .?signature.? in .?thinking"
)
NEEDS_RESPONSES = r"(use|only supported in) (the )?/?(v1/responses|responses api)"
