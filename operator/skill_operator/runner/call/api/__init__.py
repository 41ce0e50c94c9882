"""Serves `SKILL_API`, through which one call reaches the skills and models that it declares."""
