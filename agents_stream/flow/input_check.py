"""Checks the keys of `input` against each other, and against the flow's own topics."""

from collections.abc import Collection, Iterator

from agents_stream.core.wording import suggest
from agents_stream.flow.settings import FlowSettings

_TOPIC_KEYS = ("from", "when", "path", "tombstones")


def input_problems(
    settings: FlowSettings, given: Collection[str]
) -> Iterator[tuple[str, str, bool]]:
    """Yield (key, problem, whether it is only a warning). `given` are the keys in the file."""
    events, for_topic = settings.input, [key for key in _TOPIC_KEYS if key in given]
    for key in for_topic if not events.topic else ():
        yield key, f"`{key}` applies only to `input.topic`. Name one", False
    if for_topic and events.topic == f"{settings.prefix}.input":
        yield "topic", "this is the flow's own topic, which has bare events. Name another", False
    outputs = ("results", "traces", "dead", *["receipts"] * bool(settings.conversation))
    if events.topic in [f"{settings.name}.{own}" for own in outputs]:
        yield "topic", "the flow would read its own output. Name another", False
    if any(path.startswith(("$event", "$.", "{{")) for path in events.path):
        yield "path", "this is no expression. Name fields, as in `data.item`", False
    if events.tenant and events.tenant.parts == [events.tenant.prefix]:
        fix = "For a field, write {{ $vars.start.output.… }}"
        yield "tenant", f"all events get this one tenant. {fix}", True
    if not (name := events.id):
        if events.dedupe:
            yield "dedupe", "`dedupe` goes by `input.id`. Name that field", False
    elif events.fields:
        if not any(name == field or name.startswith(f"{field}.") for field in events.fields):
            yield "id", f"'{name}' is not a declared field. {suggest(name, events.fields)}", True
    elif path := next((path for path in events.path if name.startswith(f"{path}.")), None):
        meant = name.removeprefix(f"{path}.")
        yield "id", f"`id` is looked up within `path`. Did you mean '{meant}'?", True
