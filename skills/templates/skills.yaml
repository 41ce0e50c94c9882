{{- /* A null is a setting that is not made. Helm's versions differ in which nulls they pass on. */}}
{{- define "skills.dropNulls" }}
  {{- range $key, $value := . }}
    {{- if kindIs "invalid" $value }}
      {{- if contains ":" $key }}
        {{- fail (printf "%q is a key with no value. Put a space after the colon." $key) }}
      {{- end }}
      {{- $_ := unset $ $key }}
    {{- else if kindIs "map" $value }}
      {{- include "skills.dropNulls" $value }}
    {{- else if kindIs "slice" $value }}
      {{- range $value }}
        {{- if kindIs "map" . }}{{ include "skills.dropNulls" . }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* One labelled ConfigMap for each folder that holds a skill. The folder's name is the skill's. */}}
{{- $folders := dict }}
{{- range $path, $_ := .Files }}
  {{- $isDocument := regexMatch "(?i)/skill\\.md$" $path }}
  {{- $isManifest := regexMatch "(?i)/(manifest|([^/]+-)?skill)\\.ya?ml$" $path }}
  {{- if $isDocument }}
    {{- $_ := set $folders (dir $path) true }}
  {{- else if and $isManifest (le (len (splitList "/" $path)) 3) }}
    {{- if regexMatch "(?m)^(inputs|outputs):" ($.Files.Get $path) }}
      {{- $_ := set $folders (dir $path) true }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* skill.json and workflow.yaml count last, so that they hide no skill in their folder or below. */}}
{{- $described := keys $folders }}
{{- range $path, $_ := .Files }}
  {{- if and (regexMatch "/(skill\\.json|workflow\\.ya?ml)$" $path) (le (len (splitList "/" $path)) 3) }}
    {{- $mark := ternary "\"(inputs|outputs)\"\\s*:" "(?ms)^steps:.*\\buses:" (hasSuffix ".json" $path) }}
    {{- $counts := regexMatch $mark ($.Files.Get $path) }}
    {{- range $described }}
      {{- if hasPrefix (print (dir $path) "/") . }}{{ $counts = false }}{{ end }}
    {{- end }}
    {{- if $counts }}{{ $_ := set $folders (dir $path) true }}{{ end }}
  {{- end }}
{{- end }}

{{- /* A skill inside another is only some of that one's files. */}}
{{- range $folder := keys $folders }}
  {{- $above := $folder }}
  {{- range splitList "/" $folder }}
    {{- $above = dir $above }}
    {{- if hasKey $folders $above }}{{ $_ := unset $folders $folder }}{{ end }}
  {{- end }}
{{- end }}

{{- $written := deepCopy .Values }}
{{- $_ := include "skills.dropNulls" .Values }}
{{- $namespaces := .Values.namespaces | default dict }}
{{- $defaults := .Values.defaults | default dict }}
{{- $skills := .Values.skills | default dict }}

{{- /* A key that matches nothing is a mistake, and the setting that it holds would be lost. */}}
{{- range $key, $_ := $written }}
  {{- $misspelt := regexMatch "(?i)^(namespace|default|skill)s?$" $key }}
  {{- if and (or $misspelt (hasKey $folders $key)) (not (has $key (list "namespaces" "defaults" "skills"))) }}
    {{- fail (printf "%q has no effect here. The values are namespaces, defaults and skills." $key) }}
  {{- end }}
{{- end }}
{{- range $key, $_ := $written.skills }}
  {{- if not (hasKey $folders $key) }}
    {{- fail (printf "skills: %q matches no skill. Use the path of a skill's folder." $key) }}
  {{- end }}
{{- end }}
{{- $teams := dict }}
{{- range $folder, $_ := $folders }}
  {{- if contains "/" $folder }}{{ $_ := set $teams (first (splitList "/" $folder)) true }}{{ end }}
{{- end }}
{{- range $key, $_ := $written.namespaces }}
  {{- if not (hasKey $teams $key) }}
    {{- fail (printf "namespaces: %q matches no team. A team is a top folder that holds skills." $key) }}
  {{- end }}
{{- end }}

{{- $taken := dict }}
{{- range $folder, $_ := $folders }}
  {{- $name := base $folder }}
  {{- $namespace := $.Release.Namespace }}
  {{- if contains "/" $folder }}
    {{- $team := first (splitList "/" $folder) }}
    {{- $namespace = get $namespaces $team | default $team }}
  {{- end }}
  {{- $id := print $namespace "/" $name }}
  {{- with get $taken $id }}
    {{- fail (printf "%s and %s would be one skill, since they have one name in one namespace. Rename one of them." . $folder) }}
  {{- end }}
  {{- $_ := set $taken $id $folder }}
  {{- $settings := mergeOverwrite (deepCopy $defaults) (get $skills $folder | default dict) }}

  {{- $text := dict }}{{ $binary := dict }}{{ $paths := dict }}
  {{- range $path, $bytes := $.Files }}
  {{- if hasPrefix (print $folder "/") $path }}
    {{- $file := trimPrefix (print $folder "/") $path }}
    {{- $key := $file }}
    {{- if or (not (regexMatch "^[-._a-zA-Z0-9]{1,253}$" $file)) (eq $file "bundle.tar.gz") }}
      {{- $key = print "_" (sha256sum $file | trunc 16) }}
      {{- $_ := set $paths $key $file }}
    {{- end }}
    {{- $content := toString $bytes }}
    {{- /* Bytes that are not UTF-8 match as U+FFFD. YAML cannot carry those or control codes. */}}
    {{- if regexMatch "[\\x00\\x7f-\\x9f\\x{feff}\\x{fffd}-\\x{ffff}]" $content }}
      {{- $_ := set $binary $key (b64enc $content) }}
    {{- else }}
      {{- $_ := set $text $key $content }}
    {{- end }}
  {{- end }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print "skill-" $name | quote }}
  namespace: {{ quote $namespace }}
  labels:
    skill-operator.dev/skill: {{ quote $name }}
  annotations:
    # A client-side apply fails past 256 KiB.
    argocd.argoproj.io/sync-options: ServerSideApply=true
    skill-operator.dev/paths: {{ toJson $paths | quote }}
    skill-operator.dev/settings: {{ toJson $settings | quote }}
{{- with $text }}
data:
  {{- range $key, $content := . }}
  {{ quote $key }}: {{ toJson $content }}
  {{- end }}
{{- end }}
{{- with $binary }}
binaryData:
  {{- range $key, $content := . }}
  {{ quote $key }}: {{ quote $content }}
  {{- end }}
{{- end }}
{{- end }}
