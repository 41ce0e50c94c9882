"""Starts the processes in which calls run, and holds them to their limits.

`launcher.py` is the interface, `spawn.py`, `fork.py` and `worker.py` implement it, and
`selection.py` chooses one of them for a revision.
"""
