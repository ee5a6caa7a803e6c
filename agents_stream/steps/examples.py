"""A past decision of an agent, as its memory keeps it."""

from datetime import datetime
from typing import Annotated, Literal, Self, TypeAlias

from agents_stream.core import clock
from agents_stream.core.data import OMIT_EMPTY, Data, Omissible
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.tenants import scoped

Source: TypeAlias = Literal["file", "person", "model"]

MAX_EXAMPLE_CHARS = 20_000


class Example(Data):
    """A text and the answer that it got. A record with the same key and no value deletes it."""

    v: Literal[1] = 1
    id: str
    node: str
    text: str
    """On the topic, masked by the agent's guardrails."""
    outputs: dict[str, Json]
    source: Source
    """Who gave the answer. Those from the agent's file are never on the topic."""
    run_id: str | None = None
    learned_at: datetime | None = None
    labels: Annotated[tuple[str, ...], OMIT_EMPTY] = ()
    """Hashes of that run's key and event IDs, by which `forget` finds it."""
    tenant: Omissible = None
    """It serves only this tenant's runs. Without one, it serves all."""

    @property
    def key(self) -> str:
        return f"{self.node}/{self.id}"

    @classmethod
    def learned(
        cls,
        node: str,
        text: str,
        outputs: dict[str, Json],
        source: Source,
        run_id: str | None,
        tenant: str | None = None,
    ) -> Self:
        """It replaces an earlier answer to the same text, from the same tenant and source."""
        return cls(
            id=stable_id(scoped(tenant, source), gist(text))[:16],
            node=node,
            text=text,
            outputs=outputs,
            source=source,
            run_id=run_id,
            learned_at=clock.now(),
            tenant=tenant,
        )


def gist(text: str) -> str:
    """Equal for texts that differ only in case and spacing."""
    return " ".join(text.casefold().split())
