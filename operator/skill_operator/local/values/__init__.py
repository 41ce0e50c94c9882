"""Reads the settings that a skill gets from outside its folder, as the repository's chart does."""
