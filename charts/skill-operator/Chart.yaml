apiVersion: v2
name: skill-operator
description: Turns a skill.md in git into a versioned, sandboxed tool for AI agents
type: application
version: 0.1.0
appVersion: 0.1.0
# The gateway's preStop hook is the built-in sleep action.
kubeVersion: ">=1.30.0-0"
