"""The controller: it reconciles Skills and SkillRuns on a cluster."""
