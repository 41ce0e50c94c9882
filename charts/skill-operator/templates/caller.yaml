{{- $caller := list $ "caller" -}}
# The default identity of `skillctl call` and `skillctl token`.
# Whoever may create its tokens may call every skill.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "skill-operator.metadata" $caller | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skill-invoker
  labels: {{- include "skill-operator.labels" $caller | nindent 4 }}
rules:
  - apiGroups: [skill-operator.dev]
    resources: [skills/invoke]
    verbs: [create]
{{- include "skill-operator.binding" (list $ "caller" "ClusterRole" "skill-invoker" "") }}
