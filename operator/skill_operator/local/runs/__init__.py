"""Keeps and carries out runs under `serve`, by the same step as the controller."""
