"""Runs Python calls in forks of a warm parent, which has loaded a file's imports already."""
