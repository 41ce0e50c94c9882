"""The MCP front. Start-up imports only `endpoint`, since MCP's models are slow to load."""
