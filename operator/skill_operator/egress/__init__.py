"""The proxy that carries a skill's connections to its granted hosts, and alone holds their keys.

It is a sidecar in a pod, and a process beside the runner under `serve`. It listens on no port: the
runner hands it each connection. It imports only the runner, which keeps it small.
"""
