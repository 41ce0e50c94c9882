"""Holds one pure builder for each object that the controller makes."""
