"""Creates, updates and removes the Kubernetes objects in which revisions run."""
