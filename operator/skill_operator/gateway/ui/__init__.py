"""The page for people: static files that use the HTTP API as any other caller does."""
