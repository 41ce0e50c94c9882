"""Drives the real reconcilers and the gateways' real route tables against an in-memory cluster."""
