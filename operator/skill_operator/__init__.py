"""A Kubernetes operator that turns a skill.md in git into a versioned, sandboxed tool."""
