"""Decides what happens next to a run, which is a call that outlives its request. It is pure."""
