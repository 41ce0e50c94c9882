"""Stands in for pip, uv, npm and their kin, which a skill's commands run before the real work.

A skill's packages are installed before it starts, so these only check that what is asked for is
there. For anything else a skill with network gets the real tool, and any other is told what
to add.
"""
