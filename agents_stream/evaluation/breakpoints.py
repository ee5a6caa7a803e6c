"""Where the debugger stops, and the names that it can stop at."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.wording import suggest
from agents_stream.evaluation.local_flow import LocalFlow
from agents_stream.steps.step import Moment
from agents_stream.tools.base import ActionNames

KINDS = ("node", "model", "tool", "guardrail")


@dataclass(frozen=True)
class Breakpoint:
    stage: str
    kind: str
    name: str | None

    @classmethod
    def parse(
        cls, text: str, nodes: Iterable[str], names: Mapping[str, Collection[str]] | None = None
    ) -> Self:
        """Parse `[before:|after:]KIND[:NAME]`. A node's name is short for `node:NAME`.

        Raises AgentsStreamError for a name that is not among `nodes`, or the `names` of its kind.
        """
        parts, nodes = text.split(":"), list(nodes)
        stage = parts.pop(0) if parts[0] in ("before", "after") and parts[1:] else "before"
        kind, name = parts[0], ":".join(parts[1:]) or None
        if name is None and kind in nodes and kind not in KINDS:
            return cls(stage, "node", kind)
        known = {**(names or {}), "node": nodes}
        if kind not in KINDS:
            others = [f"{k}:{each}" for k in known if k != "node" for each in known[k]]
            fix = suggest(kind, KINDS if name else [*KINDS, *nodes, *others])
            raise AgentsStreamError(f"'{text}' is no breakpoint, such as after:tool:NAME. {fix}")
        if name and kind in known and name not in known[kind]:
            raise AgentsStreamError(
                f"The run has no {kind} '{name}', so '{text}' would never stop it. "
                + suggest(name, known[kind])
            )
        return cls(stage, kind, name)

    def is_at(self, moment: Moment) -> bool:
        named = self.name in (None, moment.name)
        return named and (self.stage, self.kind) == (moment.stage, moment.kind)


def names_in(local: LocalFlow) -> dict[str, list[str]]:
    """By kind, the names in the opened flow and in those that it calls."""
    found: dict[str, set[str]] = {kind: set() for kind in KINDS}
    for engine in local.engines.values():
        found["node"] |= engine.flow.nodes.keys()
        found["tool"] |= engine.resources[ActionNames]
        for node in (engine.flow.nodes[name] for name in engine.executors):
            found["model"] |= {name for _, kind, name in node.names_used() if kind == "model"}
            found["guardrail"] |= {guardrail.label for _, guardrail in node.all_guardrails()}
    return {kind: sorted(names) for kind, names in found.items()}
