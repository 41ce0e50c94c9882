"""The Kubernetes API, as plain dicts. The only importer of `kubernetes`."""
