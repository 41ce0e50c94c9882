"""The checks that only `skillctl lint` makes, on skills that may already load."""
