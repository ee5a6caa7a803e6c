"""Puts hidden values back into an answer that a page made from a redacted response."""

from collections import defaultdict
from collections.abc import Sequence

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import HIDDEN, secrets
from agents_stream.engine.records import Escalation
from agents_stream.guardrails.subject import map_texts, walk
from agents_stream.studio.variables import variables


def hide(value: Json) -> Json:
    """Return `value` with known credentials and the values of the flow's variables hidden."""
    return secrets.hide_within(variables.hide_within(value))


def restore_fields(
    fields: dict[str, Json], escalation: Escalation, proposed: dict[str, Json] | None = None
) -> dict[str, Json]:
    """Return a decision's fields, each with what was hidden in the value that it started from.

    `proposed` are those of an earlier decision that the form was filled with.
    """

    def originals(name: str) -> list[Json]:
        schema = escalation.fields.get(name, {})
        given = [(proposed or {}).get(name), escalation.details.get(name), schema.get("default")]
        return [*given, *schema.get("enum", ())]

    return {name: restore(value, originals(name), f"'{name}'") for name, value in fields.items()}


def restore(sent: Json, originals: Sequence[Json], place: str) -> Json:
    """Return `sent` with the values that its marks stood for in `originals`.

    Other marks stay text, or a reviewer could have any variable sent anywhere. For the same
    reason, a credential goes back only into a text that is unchanged: an edited one that still
    has its mark raises AgentsStreamError, as does a mark that was also there as plain text.
    """
    for original in originals:
        if sent == hide(original) and sent != original:
            return original
    texts = {each for _, each in walk(list(originals)) if isinstance(each, str)}
    values = {mark: value for text in texts for mark, value in variables.found_in(text).items()}
    if any(secrets.hide(text) != text for text in texts):
        values[HIDDEN] = ""
    by_shown = defaultdict(list)
    for text in texts:
        by_shown[hide(text)].append(text)
    ambiguous = {mark for mark in values if any(mark in text for text in texts)}

    def restore_text(text: str) -> str:
        if len(unchanged := by_shown[text]) == 1:
            return unchanged[0]
        for mark, value in [each for each in values.items() if each[0] in text]:
            if not value or secrets.hide(value) != value or mark in ambiguous:
                raise AgentsStreamError(
                    f"In {place}, {mark} stands for a hidden value, which can't go into a text "
                    f"that has been edited. Leave the text as it was, or take {mark} out of it."
                )
            text = text.replace(mark, value)
        return text

    return map_texts(sent, restore_text) if values else sent
