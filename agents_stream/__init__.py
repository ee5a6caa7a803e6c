"""LLM agents on Kafka. The names below are the Python API; the rest may change."""

import importlib
from typing import TYPE_CHECKING, Any

from agents_stream.core.errors import (
    AgentsStreamError,
    BrokerError,
    FileError,
    FlowError,
    SetupError,
)

if TYPE_CHECKING:
    from agents_stream.engine.records import Result, Trace
    from agents_stream.flow.flow import Flow
    from agents_stream.flow.loader import load_flow

__all__ = [
    "AgentsStreamError",
    "BrokerError",
    "FileError",
    "Flow",
    "FlowError",
    "Result",
    "SetupError",
    "Trace",
    "load_flow",
]

# Imported on first use, so that `--help` and the broker's keeper start quickly.
_MODULES = {
    "Flow": "flow.flow",
    "load_flow": "flow.loader",
    "Result": "engine.records",
    "Trace": "engine.records",
}


def __getattr__(name: str) -> Any:
    if name == "evaluation":
        return importlib.import_module("agents_stream.evaluation")
    if name not in _MODULES:
        raise AttributeError(f"module 'agents_stream' has no attribute '{name}'")
    return getattr(importlib.import_module(f"agents_stream.{_MODULES[name]}"), name)
