"""The MCP front. Only `door` may be imported at start-up: the rest needs the SDK, which is slow."""
