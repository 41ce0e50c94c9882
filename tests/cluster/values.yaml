# What the cluster tests need beyond a default install.
idleSeconds: 15
orphanSeconds: 20
# A pool in every test's namespace would double the pods that the tests start.
warmPools: {size: 0, namespaces: {"warm-*": 2}}
controller: {leaseSeconds: 8}
gateway: {stopDelaySeconds: 2, drainSeconds: 2}
rateLimits:
  - {callers: "system:serviceaccount:*:hasty", perSecond: 0.1, burst: 2}
policies:
  from-the-chart:
    namespaces: [chart-*]
    kubernetes:
      - {resources: [services], verbs: [list]}
# Tests that install packages start this server: see tests/harness/index.py.
packageIndex: {url: "http://10.200.0.1:8099/simple"}
npmRegistry: {url: "http://10.200.0.1:8099/npm"}
# Tests that use models start this server: see tests/harness/models.py.
models:
  - {name: small, provider: first, url: "http://10.200.0.1:8098/v1", model: small-1, contextLength: 4096, apiKeySecret: model-key}
  - {name: large, provider: second, url: "http://10.200.0.1:8098/v1", model: large-1, contextLength: 128000, apiKeySecret: model-key}
  - {name: batch, url: "http://10.200.0.1:8098/v1", model: batch-1, contextLength: 8192, streaming: false}
# Tests start registries with this authority, and on these ports: see tests/harness/registry.py.
registries:
  caConfigMap: registry-ca
  credentialsSecrets: [registry-login, no-such-secret]
  plainHttp: ["10.200.0.1:8096"]
storage: {claim: skill-storage}  # storage.sh makes it
nodeImage: localhost/node:testbed
runs: {maxRunning: 10, maxQueued: 24, ttlSeconds: 300, patienceSeconds: 10}
