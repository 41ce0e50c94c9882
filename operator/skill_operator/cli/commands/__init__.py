"""The commands of `skillctl`, a module for each command or family. None imports another."""
