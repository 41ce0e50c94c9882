"""`skillctl run`, and the options that it makes of a skill's inputs."""
