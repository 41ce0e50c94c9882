"""The work that both drivers of rollouts do with runners: checks, and the exclusive lock."""
