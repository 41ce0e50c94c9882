"""Decides what a skill may have, and what its runner is told to enforce. It is pure."""
