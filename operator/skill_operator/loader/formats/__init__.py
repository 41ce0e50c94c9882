"""Reads each format in which authors write a contract."""
