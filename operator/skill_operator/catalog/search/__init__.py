"""Finds skills for a request in plain words."""
