"""The stores that keep runs. That of `serve` is `local/runs/store.py`."""
