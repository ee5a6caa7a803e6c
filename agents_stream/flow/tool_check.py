"""Warns of tools that a worker will refuse when it opens their node."""

from collections.abc import Iterator

from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.tools.connector import ConnectorTool
from agents_stream.tools.mcp import McpTool


def tool_warnings(node: Node) -> Iterator[tuple[KeyPath, str]]:
    for path, tool in node.all_tools():
        if not path and isinstance(tool, McpTool) and len(tool.allow) > 1:
            yield ("allow",), "workers can't start, since a node makes one call. List one tool"
    seen = set()
    for path, name in _offered_names(node) if isinstance(node, AgentNode) else ():
        if name in seen:
            problem = f"workers can't start, since the agent has two tools named '{name}'"
            yield path, f"{problem}. Rename one, or leave it out"
        seen.add(name)


def _offered_names(agent: AgentNode) -> Iterator[tuple[KeyPath, str]]:
    """Yield each name by which the model can call a tool, with that tool's path."""
    for key, tool in agent.tools.items():
        names = [key]
        if isinstance(tool, McpTool):
            names = tool.allow
        elif isinstance(tool, ConnectorTool) and tool.operations:
            names = tool.operations
        yield from ((("tools", key), name) for name in names)
    for index, source in enumerate(agent.context):
        if not source.query:
            yield ("context", index), source.tool_name
