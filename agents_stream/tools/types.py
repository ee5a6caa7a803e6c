"""The tool types that a flow file can name."""

from typing import Annotated, TypeAlias

from pydantic import PlainValidator, ValidationInfo

from agents_stream.core.jsonio import Json
from agents_stream.core.registry import Registry
from agents_stream.tools.agent import AgentTool
from agents_stream.tools.base import Tool
from agents_stream.tools.connector import ConnectorTool
from agents_stream.tools.escalation import EscalationTool
from agents_stream.tools.files.analyze import AnalyzeFiles
from agents_stream.tools.files.batch_transform import BatchTransform
from agents_stream.tools.files.summarize import Summarize
from agents_stream.tools.flow import FlowTool
from agents_stream.tools.http import HttpTool
from agents_stream.tools.mcp import McpTool
from agents_stream.tools.plugin import TOOL_PLUGINS
from agents_stream.tools.process import ProcessTool
from agents_stream.tools.publish import PublishTool
from agents_stream.tools.python import PythonTool

TOOL_TYPES: dict[str, type[Tool]] = {
    "http": HttpTool,
    "python": PythonTool,
    "process": ProcessTool,
    "connector": ConnectorTool,
    "publish": PublishTool,
    "mcp": McpTool,
    "flow": FlowTool,
    "agent": AgentTool,
    "escalation": EscalationTool,
    "analyze_files": AnalyzeFiles,
    "summarize": Summarize,
    "batch_transform": BatchTransform,
}
TOOLS = Registry("tool", TOOL_TYPES, TOOL_PLUGINS)


def read_tool(given: Json, info: ValidationInfo) -> Tool:
    """Validate one entry under an agent's `tools`. Raises ValueError."""
    tool = TOOLS.choose(given).model_validate(given, context=info.context)
    tool.check_guardrail_paths()
    return tool


AnyTool: TypeAlias = Annotated[Tool, PlainValidator(read_tool)]
