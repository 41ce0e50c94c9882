"""`skillctl doctor`."""
