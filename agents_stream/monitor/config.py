"""Loads the part of a flow file that the monitor needs, without its credentials or packages."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from agents_stream.core.component import LoadContext
from agents_stream.core.errors import FlowError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.engine.records import Trace
from agents_stream.flow.document import read_flow_document
from agents_stream.flow.monitoring import BacklogAge, Choices, Monitoring, Stalled, choices_of
from agents_stream.flow.outline import Outline
from agents_stream.flow.problems import explain
from agents_stream.flow.retention import Retention
from agents_stream.flow.settings import FlowSettings
from agents_stream.guardrails.redaction import Content
from agents_stream.monitor.tally import Labels

OTHER = "(other)"
_WANTED = (("name",), ("version",), ("partitions",), ("monitor",), ("retention",))


@dataclass(frozen=True)
class MonitorConfig:
    """A flow's name, its partition count, its `monitor` section and its nodes' enum outputs."""

    path: Path
    flow: str
    partitions: int
    settings: Monitoring
    choices: Choices
    outline: Outline | None = None
    """The flow's topics, if a rule watches its backlog."""
    content: Content = "masked"
    """`traces.content`, if it has webhooks."""
    topic_retention: Retention = field(default_factory=Retention)

    def labels_of(self, trace: Trace) -> Labels:
        """Return the value of each of the step's enum outputs.

        A value that is not declared becomes OTHER, so that free text can't grow a tally without
        end.
        """
        if trace.status != "succeeded" or not isinstance(trace.output, dict):
            return {}
        return {
            name: value if (value := as_text(trace.output[name])) in values else OTHER
            for name, values in self.choices.get(trace.node, {}).items()
            if name in trace.output
        }


def load_config(path: Path) -> MonitorConfig:
    """Read the monitor's settings from a flow file. Raises FlowError."""
    document = read_flow_document(path, os.environ)
    context = LoadContext(path.parent, errors=document.errors)
    root = context.mend_keys(document.root, FlowSettings.known_keys())
    choices = choices_of(root)
    wanted: list[tuple[str, ...]] = list(_WANTED)
    try:
        monitoring = FlowSettings.model_validate(_part(root, wanted), context=context).monitor
        # Only where they are needed, since their variables must then be set.
        if watches_backlog := monitoring.has_rule(Stalled, BacklogAge):
            wanted += [("input", "topic"), ("input", "from")]
        if monitoring.webhooks:
            wanted += [("traces",)]
        settings = FlowSettings.model_validate(_part(root, wanted), context=context)
        misfits = list(settings.monitor.misfits(choices))
    except ValueError as error:
        misfits = list(explain(error, ()))
    unset = [
        (place, f"${{{name}}} is not set. Export {name}")
        for text in document.texts
        for name, place in text.unset
        if any(place.path[: len(keys)] == keys for keys in wanted)
    ]
    if errors := unset or context.errors + [(document.place_of(p), m) for p, m in misfits]:
        raise FlowError(sorted({document.problem(place, message) for place, message in errors}))
    outline = Outline(settings.prefix, settings.input.topic, start=settings.input.from_)
    return MonitorConfig(
        path,
        settings.prefix,
        settings.partitions,
        settings.monitor,
        choices,
        outline if watches_backlog else None,
        settings.traces.content,
        settings.retention,
    )


def _part(root: dict[str, Json], wanted: list[tuple[str, ...]]) -> dict[str, Json]:
    """Return the values at these paths, of one or two keys. An empty inner one counts as unset."""
    part: dict[str, Json] = {}
    for key, *inner in wanted:
        if key in root and not inner:
            part[key] = root[key]
        elif isinstance(section := root.get(key), dict) and section.get(inner[0]):
            part.setdefault(key, {})[inner[0]] = section[inner[0]]
    return part
