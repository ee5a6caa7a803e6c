"""The examples that each tenant has learnt, beside those that serve all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agents_stream.grounding.memory.collection import ExampleCollection, Recall
from agents_stream.grounding.memory.fitting import Fit, Snapshot, fit
from agents_stream.grounding.onnx_model import Floats
from agents_stream.steps.examples import Example


class TenantCollections:
    """A tenant costs only its own examples: it has no copy of the shared ones, and no head.

    Every method blocks, and none is thread-safe.
    """

    def __init__(self, shared: ExampleCollection) -> None:
        self._shared = shared
        self._own: dict[str, ExampleCollection] = {}
        self._tenant_of: dict[str, str] = {}

    def change(self, removed: Sequence[str], added: Sequence[Example], vectors: Floats) -> None:
        """Removes and adds examples, each in its tenant's collection or else in the shared one."""
        changes: dict[str | None, tuple[list[str], list[int]]] = {}
        for name in removed:
            changes.setdefault(self._tenant_of.pop(name, None), ([], []))[0].append(name)
        for row, example in enumerate(added):
            changes.setdefault(example.tenant, ([], []))[1].append(row)
        self._tenant_of |= {example.id: example.tenant for example in added if example.tenant}
        for tenant, (names, rows) in changes.items():
            collection = (
                self._own.setdefault(tenant, self._shared.empty()) if tenant else self._shared
            )
            collection.change(names, [added[row] for row in rows], vectors[rows], refit=False)
            if tenant and not collection:
                del self._own[tenant]

    def recall(self, vector: Floats, text: str, tenant: str | None) -> Recall:
        """Answers from the shared examples and the tenant's, by the fit of whichever are more."""
        if not (own := self._own.get(tenant or "")):
            return self._shared.recall(vector, text)
        fitted, other = (own, self._shared) if self._is_ahead(own) else (self._shared, own)
        return fitted.joined(other, vector).recall(vector, text)

    def snapshot(self, tenant: str) -> Snapshot | None:
        """Returns the tenant's examples and the shared ones, if it needs a fit."""
        collection = self._own.get(tenant)
        if not (collection and self._is_ahead(collection) and collection.needs_fit):
            return None
        own = collection.snapshot()
        if not self._shared:
            return own
        shared = self._shared.contents()
        return Snapshot(
            [*own.examples, *shared.examples],
            [*own.labels, *shared.labels],
            np.concatenate([own.vectors, shared.vectors]),
        )

    def adopt(self, tenant: str, fitted: Fit) -> None:
        if own := self._own.get(tenant):
            own.adopt(fitted)

    def _is_ahead(self, own: ExampleCollection) -> bool:
        return len(own) > len(self._shared)


def calibrate(snapshot: Snapshot) -> Fit:
    """Calibrates the vote alone, and keeps only what look-ups need. A head takes 10 MB or more."""
    vote = fit(snapshot, with_head=False).vote
    return Fit(replace(vote, voters=None, voter_similarities=None))
