"""The ways in which a call is executed: on a revision's pod, or as a run. See `interface.py`."""
