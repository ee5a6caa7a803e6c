"""The labels by which a cancel names runs. A child run has those of its root."""

from contextlib import suppress

from agents_stream.core.data import Data
from agents_stream.core.errors import RunError
from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import Json
from agents_stream.core.tenants import scoped, unscoped
from agents_stream.engine.input import SKIPPED, Event, event_id_of, select, with_tenant
from agents_stream.expressions.references import UPSTREAM_FIELDS
from agents_stream.flow.conversation import KeySource
from agents_stream.flow.input import Input
from agents_stream.steps.context import Origin, RunContext

ALL = "all"
RUN = "run:"
BATCH = "batch:"


class RunIdentity(Data):
    """All that decides whether a cancel applies to a run."""

    flow: str
    labels: tuple[str, ...]
    after_cancel: int = 0
    """The number of the last cancel before its event."""

    @property
    def run_id(self) -> str:
        return self.labels[1].removeprefix(RUN)

    @property
    def batch(self) -> str | None:
        return next((e.removeprefix(BATCH) for e in self.labels if e.startswith(BATCH)), None)


def key_label(flow: str, key: str, tenant: str | None = None) -> str:
    """Hashed, as an event's ID is, since controls are kept for ever and a key may be personal."""
    return f"key:{stable_id(flow, scoped(tenant, key))}"


def event_label(flow: str, event_id: str | int, tenant: str | None = None) -> str:
    return f"event:{stable_id(flow, scoped(tenant, str(event_id)))}"


def tenant_label(flow: str, tenant: str) -> str:
    return f"tenant:{stable_id(flow, tenant)}"


def any_tenants_key_label(flow: str, key: str) -> str:
    return f"tenants-key:{stable_id(flow, key)}"


def labels_of(
    flow: str, run_id: str, origin: Origin, event_id: str | int | None, key: str | None = None
) -> tuple[str, ...]:
    """`key` is the conversation's. A run that has none goes by its record's."""
    labels, tenant = [ALL, RUN + run_id], origin.tenant
    if batch := origin.batch_id:
        labels.append(BATCH + batch)
    if key := key or origin.key:
        labels.append(key_label(flow, key := unscoped(tenant, key), tenant))
    if event_id is not None:
        labels.append(event_label(flow, event_id, tenant))
    if tenant:
        labels.append(tenant_label(flow, tenant))
        labels += [any_tenants_key_label(flow, key)] if key else []
    return tuple(labels)


def identity_of(flow: str, context: RunContext, key: str | None = None) -> RunIdentity:
    """`key` is for an event that is queued in a conversation, and so has no snapshot yet."""
    if parent := context.parent:
        flow, labels = parent.root_flow, parent.labels or (ALL, RUN + parent.root_run_id)
    elif snapshot := context.conversation:
        labels = labels_of(flow, context.run_id, context.origin, context.event_id, snapshot.key)
        for receipt in snapshot.receipts:
            origin = Origin(tenant=context.origin.tenant, batch=receipt.origin.batch_id)
            labels += labels_of(flow, receipt.id, origin, receipt.event_id)[1:]
    else:
        labels = labels_of(flow, context.run_id, context.origin, context.event_id, key)
    return RunIdentity(flow=flow, labels=labels, after_cancel=context.after_cancel)


def subjects_of(flow: str, context: RunContext) -> tuple[str, ...]:
    """Return the labels by which `forget` finds what a run leaves: its key's and its events'."""
    labels = identity_of(flow, context).labels
    return tuple(each for each in labels if each.startswith(("key:", "event:")))


async def identify(
    flow: str, events: Input, keys: KeySource | None, run_id: str, origin: Origin, record: Event
) -> tuple[RunIdentity, Origin, Json] | None:
    """Return a run's identity and origin, and its event if that can be read. None if skipped."""
    event, key = None, record.conversation_key
    with suppress(RunError):  # its run would fail, and can be cancelled all the same
        if (event := await select(events, record)) is SKIPPED:
            return None
        if isinstance(event, dict):
            origin = await with_tenant(events, origin, event, record)
        if keys and isinstance(event, dict):
            key = key or await keys.key_of(event, record.fields(set(UPSTREAM_FIELDS)))
    labels = labels_of(flow, run_id, origin, event_id_of(events, event), key)
    return RunIdentity(flow=flow, labels=labels, after_cancel=record.after_cancel), origin, event
