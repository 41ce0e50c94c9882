"""The clients with which commands reach a cluster, a gateway or `skillctl serve`."""
