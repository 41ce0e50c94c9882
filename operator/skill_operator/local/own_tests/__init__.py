"""Runs the tests in a skill's own `tests/` folder, in the sandbox."""
