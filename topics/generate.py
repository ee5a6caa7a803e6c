"""Writes this folder's schemas and AsyncAPI document from the models. Run `make generate`."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from agents_stream.engine.controls import Cancel, Pause, Resume
from agents_stream.engine.conversations.messages import Arrival, OwnerMessage, SlotTimedOut
from agents_stream.engine.conversations.state import (
    ConversationHeader,
    History,
    OpenSlots,
    PendingCancel,
    WaitScope,
)
from agents_stream.engine.messages import Candidate, ChildStart, Decided, Reply, RetryRequest
from agents_stream.engine.packing import Blob, Packed
from agents_stream.engine.records import DeadLetter, Decision, Escalation, Refusal, Result, Trace
from agents_stream.engine.start import Mark
from agents_stream.engine.wait_state import Answered, Parked, WaitHeader
from agents_stream.flow.graph import CONVERSATIONS
from agents_stream.models.quotas.claims import Claim
from agents_stream.monitor.alert import Alert
from agents_stream.monitor.webhooks.messages import Message
from agents_stream.rollouts.differences import RunComparison
from agents_stream.runtime.deployments import LogRecord
from agents_stream.runtime.kafka.records import (
    AgentCard,
    BatchProgress,
    Caller,
    Checkpoint,
    Growth,
    Obeyed,
    Served,
    Source,
    StartOffsets,
)
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.steps.context import Receipt, RunContext
from agents_stream.steps.examples import Example

FOLDER = Path(__file__).parent
DRAFT = "http://json-schema.org/draft-07/schema#"

RECORDS: dict[str, Any] = {
    "event": dict[str, Any],
    "result": Result,
    "receipt": Receipt,
    "trace": Trace,
    "dead_letter": DeadLetter,
    "escalation": Escalation,
    "decision": Decision,
    "refusal": Refusal,
    "alert": Alert,
    "webhook_message": Message,
    "example": Example,
    "agent_card": AgentCard,
    "node_message": RunContext | Reply | Decided | RetryRequest | Candidate | ChildStart | Packed,
    "state": Checkpoint | WaitHeader | Parked | Answered | Mark | RunContext | TenantUsage | Packed,
    "conversation_message": OwnerMessage | Packed,
    "conversation_state": (
        Checkpoint
        | ConversationHeader
        | Arrival
        | History
        | WaitScope
        | OpenSlots
        | PendingCancel
        | SlotTimedOut
        | Mark
        | TenantUsage
        | Packed
    ),
    "comparison": RunComparison,
    "deploy_log": LogRecord,
    "version_part": Blob,
    "quota_claim": Claim,
    "meta": BatchProgress
    | Growth
    | Served
    | Source
    | StartOffsets
    | Pause
    | Resume
    | Cancel
    | Obeyed
    | Caller,
}

# Address, record, key, what the flow's workers do with it, and what it holds.
CHANNELS = [
    ("{flow}.input", "event", "upstream's own", "receive", "Plain events that start runs."),
    ("{flow}.results", "result", "run ID", "send", "Exactly one record for each run."),
    ("{flow}.receipts", "receipt", "event's run ID", "send", "Events that another run took."),
    ("{flow}.traces", "trace", "run ID", "send", "One record for each step and attempt."),
    ("{flow}.dead", "dead_letter", "run ID", "send", "Failed runs, with what a retry needs."),
    ("{flow}.escalations", "escalation", "escalation ID", "send", "Questions for people."),
    ("{flow}.decisions", "decision", "escalation ID", "receive", "People's answers."),
    ("{flow}.refusals", "refusal", "escalation ID", "send", "Decisions that changed nothing."),
    ("{flow}.alerts", "alert", "rule", "send", "The monitor's alerts, raised and cleared."),
    ("{flow}.memory", "example", "node/example ID", "send", "What agents have learnt."),
    ("{flow}.shadow", "comparison", "run ID", "send", "Live runs beside their shadows."),
    (
        "{flow}.deploys",
        "deploy_log",
        "kind",
        None,
        "Internal: signed changes, and reports.",
    ),
    ("{flow}.versions", "version_part", "SHA-256", None, "Internal: deployed versions' files."),
    ("agents-stream.registry", "agent_card", "name:version", "receive", "Published agents."),
    ("agents-stream.quota.{quota}", "quota_claim", "none", None, "Internal: turns at a quota."),
    ("{flow}.node.{node}", "node_message", "run ID", None, "Internal: a node's work."),
    ("{flow}.state.{node}", "state", "task/state key", None, "Internal: checkpoints and waits."),
    (
        f"{{flow}}.node.{CONVERSATIONS}",
        "conversation_message",
        "conversation key",
        None,
        "Internal: work for a key's owner.",
    ),
    (
        f"{{flow}}.state.{CONVERSATIONS}",
        "conversation_state",
        "task/key's hash/part",
        None,
        "Internal: state, queues and histories.",
    ),
    (
        "{flow}.meta",
        "meta",
        "kind/name",
        None,
        "Internal: controls, open batches, upstream topics and growth.",
    ),
]


def schema_of(kind: Any) -> dict[str, Any]:
    # Draft 7 is the one that AsyncAPI tools must support. It has other words for two things.
    text = json.dumps(TypeAdapter(kind).json_schema(ref_template="#/definitions/{model}"))
    text = text.replace('"$defs":', '"definitions":').replace('"prefixItems":', '"items":')
    return {"$schema": DRAFT, **json.loads(text)}


def asyncapi() -> dict[str, Any]:
    channels, operations = {}, {}
    for address, record, key, action, description in CHANNELS:
        message = {
            "contentType": "application/json",
            "payload": {
                "schemaFormat": "application/schema+json;version=draft-07",
                "schema": {"$ref": f"./schemas/{record}.json"},
            },
            "bindings": {"kafka": {"key": {"type": "string", "description": key}}},
        }
        channels[record] = {"address": address, "description": description}
        names = "flow", "node", "quota"
        named = {name: {"description": f"The {name}'s name."} for name in names}
        if parameters := {name: said for name, said in named.items() if f"{{{name}}}" in address}:
            channels[record]["parameters"] = parameters
        channels[record]["messages"] = {record: message}
        if action:
            link = {"$ref": f"#/channels/{record}"}
            operations[f"{action}_{record}"] = {"action": action, "channel": link}
    about = "Read with isolation.level=read_committed, and skip fields that you don't know."
    info = {"title": "An agents-stream flow", "version": "1", "description": about}
    return {"asyncapi": "3.0.0", "info": info, "channels": channels, "operations": operations}


def files() -> dict[Path, str]:
    documents = {f"schemas/{name}.json": schema_of(kind) for name, kind in RECORDS.items()}
    documents["asyncapi.json"] = asyncapi()
    return {FOLDER / name: json.dumps(value, indent=2) + "\n" for name, value in documents.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
