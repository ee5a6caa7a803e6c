"""Everything that a plugin imports from agents-stream. docs/plugins.md explains each name.

These names are stable. The modules that they come from may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

from agents_stream.core import clock
from agents_stream.core.component import Component, Duration
from agents_stream.core.errors import (
    Fault,
    FileError,
    ModelError,
    RunBlocked,
    RunError,
    SetupError,
    ToolError,
    UnknownOutcome,
)
from agents_stream.core.fields import Schema, object_of
from agents_stream.core.jsonio import Json
from agents_stream.core.resources import Resources
from agents_stream.expressions.expression import Condition
from agents_stream.expressions.templates import JsonTemplate, Template
from agents_stream.guardrails.checks.base import Check, Hit, Verdict
from agents_stream.guardrails.detectors.base import Detector, Finding, Match, PlainDetector
from agents_stream.models.chat import Call, Message, Reply, Request
from agents_stream.models.plugin import ModelProvider, PlainProvider
from agents_stream.nodes.base import Node, PlainNode, Targets
from agents_stream.steps.context import Usage
from agents_stream.steps.outcomes import Blocked, Done, Failed, Outcome, Timer, Wait
from agents_stream.steps.step import Step
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import Tool
from agents_stream.tools.plugin import PlainTool

if TYPE_CHECKING:
    from agents_stream.evaluation.evaluators.base import Evaluator, Evidence, Score, Unscorable
    from agents_stream.evaluation.evaluators.plugin import PlainEvaluator
    from agents_stream.files.documents.formats import DocumentFormat
    from agents_stream.files.documents.page import Page

__all__ = [
    "Action", "Blocked", "Call", "Check", "Component", "Condition", "Detector", "DocumentFormat",
    "Done", "Duration", "Evaluator", "Evidence", "Failed", "Fault", "FileError", "Finding", "Hit",
    "Invocation", "Json", "JsonTemplate", "Match", "Message", "ModelError", "ModelProvider", "Node",
    "Outcome", "Page", "PlainDetector", "PlainEvaluator", "PlainNode", "PlainProvider", "PlainTool",
    "Reply", "Request", "Resources", "RunBlocked", "RunError", "Schema", "Score", "SetupError",
    "Step", "Targets", "Template", "Timer", "Tool", "ToolError", "UnknownOutcome", "Unscorable",
    "Usage", "Verdict", "Wait", "clock", "object_of",
]  # fmt: skip

# Imported on first use: their packages are slow to load, and most flows need neither.
_MODULES = {
    **dict.fromkeys(("Evaluator", "Evidence", "Score", "Unscorable"), "evaluation.evaluators.base"),
    "PlainEvaluator": "evaluation.evaluators.plugin",
    "DocumentFormat": "files.documents.formats",
    "Page": "files.documents.page",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'agents_stream.plugins' has no attribute '{name}'")
    return getattr(importlib.import_module(f"agents_stream.{_MODULES[name]}"), name)
