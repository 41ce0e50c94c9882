"""Reconciles Skills: reads their files, takes a rollout step, and writes the outcome."""
