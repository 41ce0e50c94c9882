"""Reads a skill's files into a contract, settings and diagnostics. It uses no network."""
