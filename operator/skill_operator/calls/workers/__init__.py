"""Takes small calls straight to a worker, on a connection that its runner has handed over."""
