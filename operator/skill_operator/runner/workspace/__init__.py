"""Brings a stored workspace into a call's folder, and saves what the call has changed."""
