"""Reads a skill's files into a contract, settings and diagnostics. It uses no network.

Start at load.py, which calls the other modules in order. formats/ reads each way of writing a
contract, and lint/ has the further checks of `skillctl lint`.
"""
