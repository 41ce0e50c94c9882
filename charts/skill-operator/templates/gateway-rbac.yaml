{{- $gateway := list $ "gateway" -}}
{{ include "skill-operator.account" $gateway }}
---
# In the namespaces that run skills.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skill-gateway-skills
  labels: {{- include "skill-operator.labels" $gateway | nindent 4 }}
rules:
  - apiGroups: [skill-operator.dev]
    resources: [skills]
    verbs: [get, list, watch]
  - apiGroups: [skill-operator.dev]
    resources: [skillrevisions]
    verbs: [get]
  - apiGroups: [skill-operator.dev]
    resources: [skillruns]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # To list a caller's skills without an access review for each.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch]
---
# To tell runners the addresses of their in-cluster peers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skill-gateway-peers
  labels: {{- include "skill-operator.labels" $gateway | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list, watch]
{{- $named := concat (.Values.namespaces | default list) (.Values.peerNamespaces | default list) }}
{{- range ternary (list "") (uniq $named) (empty .Values.namespaces) }}
{{- include "skill-operator.binding" (list $ "gateway" "ClusterRole" "skill-gateway-peers" .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skill-gateway-cluster
  labels: {{- include "skill-operator.labels" $gateway | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "skill-operator.metadata" $gateway | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [skill-operator-key]
    verbs: [get]
  # A stopping gateway serves on until another is ready.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
