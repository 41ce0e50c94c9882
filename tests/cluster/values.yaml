# What the cluster tests need beyond a default install.
idleSeconds: 15
orphanSeconds: 20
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
storage: {claim: skill-storage}  # storage.sh makes it
nodeImage: localhost/node:testbed
runs: {maxRunning: 10, maxQueued: 24, ttlSeconds: 300, patienceSeconds: 10}
