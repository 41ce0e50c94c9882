"""Confines a call with what Linux offers to an unprivileged process."""
