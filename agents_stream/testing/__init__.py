"""Test a flow with no broker: a scripted model, stand-ins for tools, and a clock that jumps."""

from agents_stream.core.errors import ToolError
from agents_stream.testing.model import ModelCall, ScriptedModel, model_error, tool_call
from agents_stream.testing.tester import FlowTester
from agents_stream.testing.tools import ToolCall

__all__ = [
    "FlowTester",
    "ModelCall",
    "ScriptedModel",
    "ToolCall",
    "ToolError",
    "model_error",
    "tool_call",
]
