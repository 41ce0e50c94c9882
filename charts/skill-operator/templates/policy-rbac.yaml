{{- /* The controller can grant only what it holds, so it gets each policy's rules, where they apply. */}}
{{- range $name, $policy := .Values.policies }}
{{- if $policy.kubernetes }}
{{- $role := print "skill-controller-grants-" $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "skill-operator.labels" (list $ "controller") | nindent 4 }}
rules:
  {{- range $policy.kubernetes }}
  - {{ merge (deepCopy .) (dict "apiGroups" (list "")) | toJson }}
  {{- end }}
{{- $where := $policy.namespaces }}
{{- if regexMatch "[*?[]" (join " " $where) }}
{{- $where = $.Values.namespaces | default (list "") }}
{{- end }}
{{- range $where }}
{{- include "skill-operator.binding" (list $ "controller" "ClusterRole" $role .) }}
{{- end }}
{{- end }}
{{- end }}
