"""`skillctl lint`."""
