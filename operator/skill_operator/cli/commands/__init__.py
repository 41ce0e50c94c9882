"""The commands of `skillctl`."""
