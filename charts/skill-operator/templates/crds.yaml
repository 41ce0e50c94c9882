{{- /* Templates rather than crds/, which `helm upgrade` never updates. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
