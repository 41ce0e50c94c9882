"""The Kubernetes driver of rollouts."""
