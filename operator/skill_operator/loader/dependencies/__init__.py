"""Finds the packages that a skill declares, and those that its code imports without declaring."""
