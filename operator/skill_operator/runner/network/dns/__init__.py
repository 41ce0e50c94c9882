"""Serves a call's DNS, which is the only use that it has of UDP."""
