"""The local driver, behind `skillctl serve`, `mcp FOLDER`, `run FOLDER` and `test`.

It uses the same gateway, runner and rollout as a cluster, but takes its skills from a folder and
starts processes in the place of pods. `server.py` puts the parts together.
"""
