"""Decides which steps of a workflow run next, and how it ends.

The package is pure: it reads no clock and does no I/O. `calls/workflows.py` carries it out.
"""
