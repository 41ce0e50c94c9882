"""Carries out SkillRuns, each as one Job. `runs.step` makes the decisions."""
