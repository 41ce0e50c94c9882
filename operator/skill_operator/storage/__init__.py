"""Talks to the object store, and keeps workspaces in it."""
