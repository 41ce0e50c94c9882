"""The key by which a Kubernetes object, or its counterpart under `serve`, is known."""

ObjectKey = tuple[str, str]
"""Namespace and name."""
