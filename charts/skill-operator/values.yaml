# The image of the controller, the gateway and, by default, every skill.
image:
  # Required. No image is published: docs/install.md shows how to build one.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Names of pull Secrets. They must exist in this namespace and in each one that runs skills.
imagePullSecrets: []

# The namespace of a skill that is called without one.
defaultNamespace: default

# The namespaces in which skills may run. Empty means all.
namespaces: []

# The most that one skill's container may ask for, and the most pods of one revision.
maxResources:
  cpu: "4"
  memory: 4Gi
  pods: 20

# How long a generated Skill outlives the last ConfigMap that claimed it.
orphanSeconds: 60

# How long a skill goes without calls before it scales down to its minimum.
idleSeconds: 300

controller:
  # One leads; the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 512Mi}

gateway:
  replicas: 2
  # How long a stopping gateway may take to finish its calls. Keep it above the longest timeout.
  terminationGracePeriodSeconds: 3600
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
