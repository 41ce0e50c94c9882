"""`skillctl serve`: the same gateway, runner and rollout as on a cluster, fed by a folder."""
