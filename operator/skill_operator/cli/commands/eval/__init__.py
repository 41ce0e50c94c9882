"""`skillctl eval` measures how well search, or a model with search, serves a list of requests."""
