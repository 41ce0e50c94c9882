"""Prepares the next call's process while the last one runs, so that no call waits for a start."""
