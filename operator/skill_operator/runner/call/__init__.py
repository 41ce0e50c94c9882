"""One call: its input, its workspace, its limits and its reply."""
