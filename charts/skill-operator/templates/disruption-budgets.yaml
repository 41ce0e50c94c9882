{{- range $name := list "controller" "gateway" }}
{{- $component := list $ $name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "skill-operator.metadata" $component | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "skill-operator.selector" $component | nindent 6 }}
{{- end }}
