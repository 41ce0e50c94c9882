{{- $controller := list $ "controller" -}}
{{ include "skill-operator.account" $controller }}
---
# In the namespaces that run skills. With neither `escalate` nor `bind`, the controller can grant
# a skill only rights that it holds itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skill-controller-skills
  labels: {{- include "skill-operator.labels" $controller | nindent 4 }}
rules:
  {{- $manage := "[get, list, watch, create, patch, delete]" }}
  - apiGroups: [skill-operator.dev]
    resources: [skills, skillrevisions, skillrecords]
    verbs: {{ $manage }}
  - apiGroups: [skill-operator.dev]
    resources: [skillruns]
    # It creates one for each step of a workflow.
    verbs: [get, list, watch, create, delete]
  - apiGroups: [skill-operator.dev]
    resources: [skills/status, skillruns/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: {{ $manage }}
  - apiGroups: [apps]
    resources: [deployments]
    verbs: {{ $manage }}
  - apiGroups: [batch]
    resources: [jobs]
    verbs: {{ $manage }}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: {{ $manage }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: {{ $manage }}
  - apiGroups: [""]
    resources: [pods]
    # Those of a warm pool belong to no Deployment.
    verbs: {{ $manage }}
  # To make pods that fit the namespace.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    # Only Events tell of a Job's refused pod, of a missing Secret and of a volume in use.
    verbs: [create, list]
  # It grants these to each namespace's skill-caller.
  - {apiGroups: [skill-operator.dev], resources: [skills/invoke], verbs: [create]}
  - {apiGroups: [skill-operator.dev], resources: [skills/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: skill-controller-cluster
  labels: {{- include "skill-operator.labels" $controller | nindent 4 }}
rules:
  - apiGroups: [skill-operator.dev]
    resources: [skillpolicies]
    # It writes those in the chart's values.
    verbs: [get, list, watch, create, patch, delete]
  # This ClusterRole owns the Roles that the controller makes, so that an uninstall removes them.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [list, watch]
  {{- if (.Values.consul).url }}
  # Its UID tells this cluster's entries in Consul from another's.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  {{- end }}
  {{- if .Values.namespaces }}
  # To say in a Skill's status that its namespace is not served.
  - apiGroups: [skill-operator.dev]
    resources: [skills]
    verbs: [list, watch]
  - apiGroups: [skill-operator.dev]
    resources: [skills/status]
    verbs: [patch]
  {{- end }}
---
# To find the API server's addresses, for the NetworkPolicies of skills that may call it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: skill-controller-api-server
  namespace: default
  labels: {{- include "skill-operator.labels" $controller | nindent 4 }}
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
{{- include "skill-operator.binding" (list $ "controller" "Role" "skill-controller-api-server" "default") }}
---
# In its own namespace. Kubernetes cannot limit `create` by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "skill-operator.metadata" $controller | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [skill-controller]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [skill-operator-key]
    verbs: [get, patch]
  # To find the gateways.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
