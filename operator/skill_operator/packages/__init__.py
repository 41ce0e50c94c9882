"""Talks to the Python package index."""
