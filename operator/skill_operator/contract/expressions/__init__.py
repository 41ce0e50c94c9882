"""The part of CEL in which workflows and summaries are written.

Expressions run in the gateway, on authors' code and callers' data. The CEL libraries for Python
cannot limit an expression's time and memory, and do not keep a number's digits, so it is done here.
"""
