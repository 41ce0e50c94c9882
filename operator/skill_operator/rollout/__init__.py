"""Decides which revisions of a skill should serve, from its stored state and what is observed.

The package is pure. Its two drivers, the controller and `skillctl serve`, do the work.
"""
