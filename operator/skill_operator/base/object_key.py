"""The key by which a Kubernetes object, or its counterpart under `serve`, is known."""

Key = tuple[str, str]
"""Namespace and name."""
