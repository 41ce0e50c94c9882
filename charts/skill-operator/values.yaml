# The image of the controller, the gateway and, by default, every skill.
image:
  # Required. No image is published: docs/platform/install.md shows how to build one.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The image of skills that are written for Node.
nodeImage: node:22-slim

# Replaces the registry of every image: the operator's, Node's, and those that skills name.
registryOverride: ""

# Where skills' Python requirements come from. Only the controller and the gateway contact it.
packageIndex:
  # A simple index, with no credentials in the URL. Default: PyPI.
  url: ""
  # A Secret in this namespace with the keys username and password.
  credentialsSecret: ""
  # A ConfigMap in this namespace with the key ca.crt.
  caConfigMap: ""
  proxy: ""

# How the registries that policies' `sources` grant are reached: see docs/authors/registry.md. Only
# the controller and the gateway contact them.
registries:
  # Secrets of the type kubernetes.io/dockerconfigjson, in this namespace.
  credentialsSecrets: []
  # A ConfigMap in this namespace with the key ca.crt.
  caConfigMap: ""
  # The registries that have no TLS, each as HOST or HOST:PORT.
  plainHttp: []
  proxy: ""
  # The hosts and domains that are reached without the proxy.
  noProxy: []

# Where workspaces and a copy of skills' packages and artifacts are kept: see
# docs/callers/workspaces.md. Set `url` or `claim`. Only the gateway reaches it.
storage:
  # A bucket that has conditional writes, such as s3://bucket/prefix, gs://bucket or az://container.
  url: ""
  # Settings for that bucket, such as `endpoint` and `region`.
  options: {}
  # A Secret in this namespace whose keys become the gateway's variables, such as AWS_ACCESS_KEY_ID
  # and AWS_SECRET_ACCESS_KEY.
  credentialsSecret: ""
  # A ConfigMap in this namespace with the key ca.crt.
  caConfigMap: ""
  # A PersistentVolumeClaim in this namespace that every gateway can mount and write.
  claim: ""

workspaces:
  # A workspace is deleted after this long without use.
  ttlSeconds: 86400
  # The most that one workspace holds.
  maxSize: 1Gi
  maxFiles: 20000
  # The most that all of one caller's workspaces hold. Each counts as at least 1Mi.
  maxPerCaller: 10Gi

# Where the dependencies in skills' package.json come from. It uses packageIndex's CA and proxy.
npmRegistry:
  # With no credentials in the URL. Default: npm's public registry, with no login.
  url: ""
  # A Secret in this namespace with the key token, or the keys username and password.
  credentialsSecret: ""

# Adds embeddings to search: see docs/callers/discovery.md. Skills' descriptions and callers'
# searches are sent to this endpoint.
embeddings:
  # An OpenAI-compatible API, such as https://api.openai.com/v1.
  url: ""
  model: ""
  # A Secret in this namespace with the key api-key. Only the gateway gets it.
  apiKeySecret: ""

# The language models that policies can grant to skills, in the order in which they are tried: see
# docs/authors/models.md.
#   - name: gpt-4o-mini
#     provider: openai                # a label for skills' preferred_providers
#     url: https://api.openai.com/v1  # an OpenAI-compatible API
#     model: gpt-4o-mini-2024-07-18   # the provider's id for it; default: the name
#     contextLength: 128000
#     streaming: true
#     timeoutSeconds: 120             # how long it may stay silent
#     apiKeySecret: openai            # in this namespace, with the key api-key; only the gateway gets it
models: []

runs:
  # Jobs at once. One namespace gets at most three quarters, and one skill its scaling.max.
  maxRunning: 20
  # Runs that may wait, in each namespace.
  maxQueued: 1000
  # Finished runs are deleted after this long, or when there are more than maxFinished.
  ttlSeconds: 3600
  maxFinished: 5000
  # How long a run waits out a missing Skill, a failed image pull or a full quota.
  patienceSeconds: 60

# Names of pull Secrets. They must exist in this namespace and in each one that runs skills.
imagePullSecrets: []

# The namespace of a skill that is called without one.
defaultNamespace: default

# The namespaces in which skills may run. Empty means all.
namespaces: []

# With `namespaces` set, the others that skills name as network peers. The gateway may list their
# pods and Services.
peerNamespaces: []

# The most that one skill's container may ask for, and the most pods of one revision.
maxResources:
  cpu: "4"
  memory: 4Gi
  pods: 20

# SkillPolicies, each a spec under its name: see docs/kinds/skillpolicy.md. The controller also gets
# the RBAC rules that they grant. Namespaces that such a policy names must exist.
policies: {}

# Pod and Service ranges that lie outside the private ranges, so that `network: true` excludes them.
clusterCidrs: []

# For every pod and Service, skills' pods included.
commonLabels: {}
commonAnnotations: {}

# For every skill pod. It also takes runtimeClassName, priorityClassName, nodeSelector and
# tolerations.
skillPods:
  # These keep out a mesh's proxy, which could not work behind a skill's NetworkPolicy.
  labels:
    sidecar.istio.io/inject: "false"
    istio.io/dataplane-mode: none
  annotations:
    linkerd.io/inject: disabled
  # `requests` and `limits` of `cpu` and `memory`, for skills that state none: see
  # docs/platform/clusters.md.
  defaultResources: {}

# Leaves user and group ids to the cluster, and opens its DNS port. `auto` looks for its API.
openShift: auto

# Adds the policy that Cilium needs for skills that call the API server. `auto` looks for its API.
cilium: auto

# Accepts nodes without Landlock, where the calls of one skill can read each other's files: see
# docs/platform/security.md.
allowUnconfined: false

# Says that the cluster enforces NetworkPolicy. With allowUnconfined, new revisions with a network
# grant other than for hosts may then run on such nodes: see docs/authors/network.md.
networkPolicyEnforced: false

# Lets people sign in at an OpenID provider: see docs/platform/sign-in.md. The gateway must reach
# each issuer.
oidc:
  # The https address at which people reach the gateway, which is also the audience of their
  # tokens. Default: https:// and ingress.host.
  publicUrl: ""
  # MCP clients use the first.
  #   - url: https://login.example.com  # exactly the tokens' `iss`
  #     prefix: "corp:"                 # goes before each user and group, in scopes and RBAC
  #     clientId: skills                # a public client, for skillctl and the page
  #     scopes: [openid]                # what clients ask for
  #     audiences: []                   # accepted besides publicUrl
  #     userClaim: sub
  #     groupsClaim: groups             # a name, or a dotted path
  #     requiredClaims: {}              # such as {tenant: acme}; others cannot sign in
  #     caCertificates: ""              # a private CA, in PEM
  #     proxy: ""
  issuers: []

# The origins of web pages and extensions that may call /mcp, besides the gateway's own.
mcpOrigins: []

# Requests a second for each caller, at each gateway. The first entry that matches applies.
rateLimits:
  - {callers: "*", perSecond: 2000, burst: 4000}

# For a caller with more skills than this, MCP lists only search, read and call.
maxMcpTools: 40

# How long a generated Skill outlives the last ConfigMap that claimed it.
orphanSeconds: 60

# How long a skill goes without calls before it scales down to its minimum.
idleSeconds: 300

# Runners that wait empty, so that a first call or an edit waits for no pod: see
# docs/platform/warm-pools.md.
warmPools:
  # The most in each namespace. One that has a ResourceQuota gets none.
  size: 3
  # Other sizes, by a namespace's name or a pattern such as team-*. These apply under a quota too.
  namespaces: {}

controller:
  # One leads; the others stand by.
  replicas: 2
  # How long the others wait for a leader that has died. A leader that cannot reach the API server
  # for four fifths of this time restarts.
  leaseSeconds: 15
  resources:
    requests: {cpu: 150m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  podLabels: {}
  podAnnotations: {}

gateway:
  replicas: 2
  # A kubernetes.io/tls Secret in this namespace. With it, the Service's port speaks only HTTPS.
  tlsSecret: ""
  # How long a stopping gateway serves as before, until every node sends new connections elsewhere.
  stopDelaySeconds: 5
  # How long it then asks its callers to reconnect, before it closes idle connections.
  drainSeconds: 3
  # How long a stopping gateway may take to finish its calls. Keep it above the longest timeout.
  terminationGracePeriodSeconds: 3600
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 768Mi}
  nodeSelector: {}
  tolerations: []
  podLabels: {}
  podAnnotations: {}
  serviceLabels: {}
  serviceAnnotations: {}
  # Who may reach the gateway through the API server's proxy: see docs/callers/access.md.
  proxyGroups: [system:authenticated]

# Set `host` for an Ingress to the gateway.
ingress:
  host: ""
  className: ""
  tlsSecret: ""
  # How long a call may be silent, for ingress-nginx, HAProxy and OpenShift: see
  # docs/platform/clusters.md.
  timeoutSeconds: 3600
  annotations: {}

# Set `parentRefs` for a Gateway API route to the gateway.
httpRoute:
  parentRefs: []
  hostnames: []
  # How long a call may take. It needs Gateway API 1.2; 0 leaves it out.
  timeoutSeconds: 3600

# Set `endpoint` to export OpenTelemetry spans: see docs/platform/operations.md.
tracing:
  # A collector's OTLP/HTTP address, such as http://collector.otel:4318.
  endpoint: ""
  # The share of traces that is kept, where the caller has not decided.
  sampleRatio: 1
  # A Secret in this namespace with the key headers, as NAME=VALUE,NAME=VALUE.
  headersSecret: ""

# Set `url` to register skills and their health in Consul: see docs/platform/consul.md.
consul:
  url: ""
  # Where Consul's clients reach the gateway. Default: oidc.publicUrl, the Ingress, or the Service.
  gatewayUrl: ""
  # Starts the name of every service.
  servicePrefix: skill
  # A Secret in this namespace with the key token. Only the controller gets it.
  tokenSecret: ""
  # A ConfigMap in this namespace with the key ca.crt.
  caConfigMap: ""

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}
