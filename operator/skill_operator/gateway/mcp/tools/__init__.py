"""The MCP tools: what each is called and takes, what it does, and how its result is written."""
