"""The `agent` tool."""

from collections.abc import Iterator

from pydantic import PositiveInt

from agents_stream.core.component import Name
from agents_stream.core.errors import SetupError
from agents_stream.core.resources import Resources
from agents_stream.tools.action import Action
from agents_stream.tools.base import Tool
from agents_stream.tools.flow import Callee, child_action


class PublishedAgents(dict[tuple[str, int], Callee]):
    """The published agents, by name and version."""


class AgentTool(Tool):
    """Calls a published agent, which its own workers serve, and waits for its output."""

    name: Name
    """The name it was published under."""
    version: PositiveInt | None = None
    """The version to call. By default, the highest that is published when the worker starts."""

    def names_used(self) -> Iterator[tuple[str, str, str]]:
        yield "name", "agent", self.name

    async def open(self, name: str, resources: Resources) -> list[Action]:
        published = resources[PublishedAgents]
        versions = sorted(version for known, version in published if known == self.name)
        version = self.version or max(versions, default=1)
        if version not in versions:
            others = f" Published versions: {', '.join(map(str, versions))}." if versions else ""
            raise SetupError(
                f"'{name}' calls version {version} of the agent '{self.name}', which is not "
                f"published.{others} Run `agents-stream publish` on the agent's file."
            )
        return [child_action(self, name, published[self.name, version])]
