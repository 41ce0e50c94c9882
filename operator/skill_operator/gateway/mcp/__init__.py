"""The MCP front. Start-up imports only `endpoint`, since the rest needs the SDK, which is slow."""
