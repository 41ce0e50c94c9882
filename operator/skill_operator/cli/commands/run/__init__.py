"""`skillctl run`."""
