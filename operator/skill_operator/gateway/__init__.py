"""One pipeline for every call, and the fronts that lead into it."""
