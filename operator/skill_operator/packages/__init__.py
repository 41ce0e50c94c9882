"""Talks to the Python package index and the npm registry."""
