"""Follows which skills use which, and finds what is wrong with that. It is pure."""
