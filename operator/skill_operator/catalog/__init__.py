"""Describes skills to their callers, and searches them."""
