"""The clients with which commands reach a cluster or a gateway, and the relays built on them."""
