"""What feeds the gateway on a cluster."""
