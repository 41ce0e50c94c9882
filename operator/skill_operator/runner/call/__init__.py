"""Turns one call's request into a process's input, and that process's output into the reply."""
