# Makes this folder a chart that Argo CD syncs directly. Skills need no entry here.
apiVersion: v2
name: skills
version: 1.0.0
annotations:
  skill-operator.dev/repository: "true"
