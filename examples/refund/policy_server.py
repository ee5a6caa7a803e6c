"""An MCP server that knows the shop's return policy."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("policy", log_level="WARNING")


@server.tool()
def return_policy(category: str) -> str:
    """The return policy for a category of goods."""
    if category == "food":
        return "Food can't be returned."
    return "Faulty or unwanted goods can be returned within 30 days."


if __name__ == "__main__":
    server.run()
