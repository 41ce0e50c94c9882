"""`skillctl doctor` and its checks."""
