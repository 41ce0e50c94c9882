"""The runner's HTTP server, and the admission of calls."""
