"""Decides what happens next to a run, which is a call that outlives its request.

The package is pure: it reads no clock and does no I/O. `step` moves one run through its phases.
`schedule` and `shares` hold the rules that compare runs. The controller and `serve` apply them.
"""
