"""LLM agents on Kafka.

The names below are the Python API, with those of `evaluation`, `testing` and `plugins`. The rest
may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from agents_stream.core.errors import (
    AgentsStreamError,
    BrokerError,
    ControlError,
    DecisionError,
    DeployError,
    FileError,
    FlowError,
    SetupError,
)

if TYPE_CHECKING:
    from agents_stream.client.client import Client, RunHandle
    from agents_stream.client.conversations import Conversation
    from agents_stream.client.history import RunHistory
    from agents_stream.engine.records import DeadLetter, Escalation, Result, Trace
    from agents_stream.flow.flow import Flow
    from agents_stream.flow.loader import load_flow
    from agents_stream.flow.outline import Outline, load_outline
    from agents_stream.runtime.ledger import Ledger
    from agents_stream.runtime.tenant_usage import TenantUsage

__all__ = [
    "AgentsStreamError",
    "BrokerError",
    "Client",
    "ControlError",
    "Conversation",
    "DeadLetter",
    "DecisionError",
    "DeployError",
    "Escalation",
    "FileError",
    "Flow",
    "FlowError",
    "Ledger",
    "Outline",
    "Result",
    "RunHandle",
    "RunHistory",
    "SetupError",
    "TenantUsage",
    "Trace",
    "load_flow",
    "load_outline",
]

# Imported on first use, so that `--help` and the embedded broker's supervisor start quickly.
_EXPORTS = {
    "client.client": ("Client", "RunHandle"),
    "client.conversations": ("Conversation",),
    "client.history": ("RunHistory",),
    "engine.records": ("DeadLetter", "Escalation", "Result", "Trace"),
    "flow.flow": ("Flow",),
    "flow.loader": ("load_flow",),
    "flow.outline": ("Outline", "load_outline"),
    "runtime.ledger": ("Ledger",),
    "runtime.tenant_usage": ("TenantUsage",),
}


def __getattr__(name: str) -> Any:
    if name in ("evaluation", "plugins", "testing"):
        return importlib.import_module(f"agents_stream.{name}")
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"agents_stream.{module}"), name)
    raise AttributeError(f"module 'agents_stream' has no attribute '{name}'")
