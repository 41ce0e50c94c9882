"""Carries out SkillRuns, each as one Job."""
