"""Starts the process in which a call runs."""
