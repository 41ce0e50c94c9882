"""The defaults of an installation, shared by the cluster, `serve` and the command line.

The chart's values.yaml repeats them for Helm's users, and a test holds the two equal. The defaults
of a skill's own settings are in contract/settings.py. This module imports nothing, so that the
options of `skillctl` can use it without slowing its start.
"""

OPERATOR_NAMESPACE = "skill-system"
"""Where `skillctl` looks for the chart's release."""
NAMESPACE = "default"
"""The namespace of a skill that is called without one, and of every skill under `serve`."""

IMAGE_PULL_POLICY = "IfNotPresent"
NODE_IMAGE = "node:22-slim"
MAX_RESOURCES = {"cpu": "4", "memory": "4Gi", "pods": "20"}
POD_LABELS = {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"}
POD_ANNOTATIONS = {"linkerd.io/inject": "disabled"}

CALLS_PER_SECOND = 2000
CALL_BURST = 4000
MAX_MCP_TOOLS = 40

MAX_RUNNING_RUNS = 20
MAX_QUEUED_RUNS = 1000
MAX_FINISHED_RUNS = 5000
RUN_TTL_SECONDS = 3600
RUN_PATIENCE_SECONDS = 60

WORKSPACE_TTL_SECONDS = 86400
WORKSPACE_MAX_SIZE = "1Gi"
WORKSPACE_MAX_FILES = 20000
WORKSPACE_MAX_PER_CALLER = "10Gi"

ORPHAN_SECONDS = 60
IDLE_SECONDS = 300
WARM_POOL_SIZE = 3
LEASE_SECONDS = 15
STOP_DELAY_SECONDS = 5
DRAIN_SECONDS = 3
