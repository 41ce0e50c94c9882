"""Reads a skill's settings from its files and its spec. `configuration.py` merges them."""
