"""Carries a call from a front to a runner, on a cluster and under `serve` alike."""
