"""Runs skills as processes on this computer, in the place of pods."""
