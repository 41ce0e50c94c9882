"""Talks to the Kubernetes API, and caches its objects. Only this package imports `kubernetes`."""
