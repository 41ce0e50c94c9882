"""Writes the files that `skillctl init` and `skillctl render` produce."""
