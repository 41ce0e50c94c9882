"""The gateway's server: the HTTP and MCP fronts and the page, which lead into one pipeline."""
