{{/* What the controller and the gateway share. Those that name a component take (list $ NAME). */}}

{{- define "skill-operator.image" -}}
{{- $hint := "Set image.repository to an image built from operator/Dockerfile: see docs/platform/install.md." -}}
{{- $repository := required $hint .Values.image.repository -}}
{{- with .Values.registryOverride -}}
{{- $repository = print . "/" (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") -}}
{{- end -}}
{{- $tag := .Values.image.tag -}}
{{- /* YAML makes a float of digits, which would print as 2.0270104e+07. */ -}}
{{- if kindIs "float64" $tag -}}
{{- if or (ne $tag (floor $tag)) (ge $tag 1e15) -}}
{{- fail (printf "image.tag was read as the number %v. Put it in quotes." $tag) -}}
{{- end -}}
{{- $tag = int64 $tag -}}
{{- end -}}
{{ $repository }}:{{ ternary .Chart.AppVersion $tag (has (toString $tag) (list "" "<nil>")) }}
{{- end }}

{{/* Takes (list $ VALUE API). It is not empty if the value is true, or is `auto` and the cluster has the API. */}}
{{- define "skill-operator.detect" -}}
{{- $value := toString (index . 1) -}}
{{- if or (eq $value "true") (and (ne $value "false") ((first .).Capabilities.APIVersions.Has (last .))) }}true{{ end -}}
{{- end }}

{{- define "skill-operator.openShift" -}}
{{ include "skill-operator.detect" (list . .Values.openShift "security.openshift.io/v1") }}
{{- end }}

{{/* Merges a list of maps into one of strings, as JSON. A later map wins, and null removes a key. */}}
{{- define "skill-operator.strings" -}}
{{- $merged := dict -}}
{{- range . -}}
{{- range $key, $value := . -}}
{{- if kindIs "invalid" $value -}}
{{- $_ := unset $merged $key -}}
{{- else -}}
{{- $_ := set $merged $key (ternary (toString $value) (toJson $value) (kindIs "string" $value)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{ toJson $merged }}
{{- end }}

{{/* A pod's or a Service's labels and annotations. Takes (list $ OWN_LABELS LABELS ANNOTATIONS). */}}
{{- define "skill-operator.marks" -}}
{{- $ := first . -}}
labels: {{ include "skill-operator.strings" (list $.Values.commonLabels (index . 2) (fromYaml (index . 1))) }}
annotations: {{ include "skill-operator.strings" (list $.Values.commonAnnotations (index . 3)) }}
{{- end }}

{{- define "skill-operator.podMetadata" -}}
{{- $own := get (first .).Values (last .) -}}
{{ include "skill-operator.marks" (list (first .) (include "skill-operator.labels" .) $own.podLabels $own.podAnnotations) }}
{{- end }}

{{/* SKILL_OPERATOR_CONFIG. To pass on another value under its own name, add it to `pick`. */}}
{{- define "skill-operator.config" -}}
{{- $config := pick .Values
  "allowUnconfined"
  "clusterCidrs"
  "defaultNamespace"
  "idleSeconds"
  "imagePullSecrets"
  "maxMcpTools"
  "maxResources"
  "mcpOrigins"
  "models"
  "namespaces"
  "networkPolicyEnforced"
  "nodeImage"
  "orphanSeconds"
  "policies"
  "registryOverride"
  "runs"
  "warmPools"
  "workspaces"
-}}
{{- /* `rateLimits: null` means none, where a missing key would mean the default. */ -}}
{{- $_ := set $config "rateLimits" (.Values.rateLimits | default list) -}}
{{- $pods := deepCopy (.Values.skillPods | default dict) -}}
{{- $_ := set $pods "labels" (include "skill-operator.strings" (list .Values.commonLabels $pods.labels) | fromJson) -}}
{{- $_ := set $pods "annotations" (include "skill-operator.strings" (list .Values.commonAnnotations $pods.annotations) | fromJson) -}}
{{- $_ := set $config "skillPods" $pods -}}
{{- $_ := set $config "openShift" (not (empty (include "skill-operator.openShift" .))) -}}
{{- $_ := set $config "leaseSeconds" .Values.controller.leaseSeconds -}}
{{- $_ := set $config "stopDelaySeconds" .Values.gateway.stopDelaySeconds -}}
{{- $_ := set $config "drainSeconds" .Values.gateway.drainSeconds -}}
{{- $_ := set $config "image" (include "skill-operator.image" .) -}}
{{- $_ := set $config "imagePullPolicy" .Values.image.pullPolicy -}}
{{- $_ := set $config "packageIndex" (pick .Values.packageIndex "url" "proxy") -}}
{{- if and .Values.storage.url .Values.storage.claim -}}
{{- fail "Set storage.url or storage.claim, not both: see docs/callers/workspaces.md." -}}
{{- end -}}
{{- $_ := set $config "storage" (pick .Values.storage "url" "options" "claim") -}}
{{- $_ := set $config "npmRegistry" (pick (.Values.npmRegistry | default dict) "url") -}}
{{- $_ := set $config "registries" (pick (.Values.registries | default dict) "plainHttp" "proxy" "noProxy") -}}
{{- if ne (empty .Values.embeddings.url) (empty .Values.embeddings.model) -}}
{{- fail "Set embeddings.url and embeddings.model together: see docs/callers/discovery.md." -}}
{{- end -}}
{{- $_ := set $config "embeddings" (pick .Values.embeddings "url" "model") -}}
{{- $names := list -}}
{{- range .Values.models -}}
{{- if has .name $names -}}
{{- fail (printf "Two of `models` are named %s. Rename one, and set its `model`." .name) -}}
{{- end -}}
{{- $names = append $names .name -}}
{{- end -}}
{{- with (.Values.oidc).issuers -}}
{{- $url := $.Values.oidc.publicUrl | default (and $.Values.ingress.host (print "https://" $.Values.ingress.host)) -}}
{{- range . -}}
{{- if not (regexMatch "^[a-z0-9][-a-z0-9_.]{0,30}:$" .prefix) -}}
{{- fail (printf "The prefix %q in oidc.issuers must be a short word in lower case and a colon, such as 'corp:'." .prefix) -}}
{{- else if has .prefix (list "system:" "kubeadm:" "eks:") -}}
{{- fail (printf "The prefix %q in oidc.issuers would let the issuer name the cluster's own users." .prefix) -}}
{{- end -}}
{{- end -}}
{{- range $field := list "url" "prefix" -}}
{{- $seen := list -}}
{{- range $.Values.oidc.issuers -}}
{{- if has (get . $field) $seen -}}
{{- fail (printf "Two of oidc.issuers have the %s %s." $field (get . $field)) -}}
{{- end -}}
{{- $seen = append $seen (get . $field) -}}
{{- end -}}
{{- end -}}
{{- $url = required "oidc.issuers need oidc.publicUrl or ingress.host: see docs/platform/sign-in.md." $url -}}
{{- $_ := set $config "oidc" (dict "publicUrl" $url "issuers" .) -}}
{{- end -}}
{{- if (.Values.consul).url -}}
{{- $gateway := printf "%s://skill-gateway.%s.svc:8080" (ternary "http" "https" (empty .Values.gateway.tlsSecret)) .Release.Namespace -}}
{{- with .Values.ingress.host -}}
{{- $gateway = printf "%s://%s" (ternary "http" "https" (empty $.Values.ingress.tlsSecret)) . -}}
{{- end -}}
{{- $gateway = (.Values.oidc).publicUrl | default $gateway -}}
{{- $_ := set $config "consul" (merge (deepCopy .Values.consul) (dict "gatewayUrl" $gateway)) -}}
{{- end -}}
{{ toJson $config }}
{{- end }}

{{/* The names of the Secrets that hold models' keys, with spaces between them. */}}
{{- define "skill-operator.modelSecrets" -}}
{{- $names := list -}}
{{- range .Values.models -}}
{{- $names = append $names .apiKeySecret -}}
{{- end -}}
{{ $names | compact | uniq | join " " }}
{{- end }}

{{- define "skill-operator.selector" -}}
app.kubernetes.io/name: skill-operator
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "skill-operator.labels" -}}
{{- $ := first . -}}
{{ include "skill-operator.selector" . }}
app.kubernetes.io/instance: {{ $.Release.Name | quote }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* The metadata of a component's object in the release's namespace. */}}
{{- define "skill-operator.metadata" -}}
name: skill-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "skill-operator.labels" . | nindent 2 }}
{{- end }}

{{- define "skill-operator.pod" -}}
serviceAccountName: skill-{{ last . }}
enableServiceLinks: false
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{ pick (get (first .).Values (last .)) "nodeSelector" "tolerations" | toYaml }}
securityContext:
  runAsNonRoot: true
  {{- if not (include "skill-operator.openShift" (first .)) }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- if and (eq (last .) "gateway") (first .).Values.storage.claim }}
  fsGroup: 65532
  {{- end }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "skill-operator.selector" . | nindent 8 }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- with (first .).Values.packageIndex.credentialsSecret }}
  - {name: index-credentials, secret: {secretName: {{ quote . }}}}
  {{- end }}
  {{- with ((first .).Values.npmRegistry).credentialsSecret }}
  - {name: npm-credentials, secret: {secretName: {{ quote . }}}}
  {{- end }}
  {{- with (first .).Values.packageIndex.caConfigMap }}
  - {name: index-ca, configMap: {name: {{ quote . }}}}
  {{- end }}
  {{- $registries := (first .).Values.registries | default dict }}
  {{- if or $registries.credentialsSecrets $registries.caConfigMap }}
  - name: registries
    projected:
      sources:
        {{- /* A missing one must fail only its pulls, and not keep the operator from starting. */}}
        {{- range $registries.credentialsSecrets | default list | uniq }}
        - secret: {name: {{ quote . }}, optional: true, items: [{key: .dockerconfigjson, path: {{ print . ".json" | quote }}}]}
        {{- end }}
        {{- with $registries.caConfigMap }}
        - configMap: {name: {{ quote . }}, optional: true, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
  {{- end }}
  {{- $consul := ternary ((first .).Values.consul | default dict) dict (eq (last .) "controller") }}
  {{- if or $consul.tokenSecret $consul.caConfigMap }}
  - name: consul
    projected:
      sources:
        {{- /* A missing one must fail only the registration, and not keep the controller from starting. */}}
        {{- with $consul.tokenSecret }}
        - secret: {name: {{ quote . }}, optional: true, items: [{key: token, path: token}]}
        {{- end }}
        {{- with $consul.caConfigMap }}
        - configMap: {name: {{ quote . }}, optional: true, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
  {{- end }}
  {{- with dig "tlsSecret" "" (get (first .).Values (last .)) }}
  - {name: tls, secret: {secretName: {{ quote . }}}}
  {{- end }}
  {{- if eq (last .) "gateway" }}
  {{- with (first .).Values.storage.claim }}
  - {name: storage, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
  {{- with (first .).Values.storage.caConfigMap }}
  - {name: storage-ca, configMap: {name: {{ quote . }}}}
  {{- end }}
  {{- with include "skill-operator.modelSecrets" (first .) }}
  - name: model-keys
    projected:
      sources:
        {{- /* A missing Secret must fail only its model, and not keep the gateway from starting. */}}
        {{- range splitList " " . }}
        - secret: {name: {{ quote . }}, optional: true, items: [{key: api-key, path: {{ quote . }}}]}
        {{- end }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "skill-operator.container" -}}
{{- $ := first . -}}
image: {{ include "skill-operator.image" $ | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
command: [/opt/skill-operator/bin/python, -m, skill_operator.{{ last . }}]
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  - name: SKILL_OPERATOR_CONFIG
    value: {{ include "skill-operator.config" $ | quote }}
  {{- if and (eq (last .) "gateway") $.Values.embeddings.apiKeySecret }}
  - name: SKILL_EMBEDDINGS_API_KEY
    valueFrom: {secretKeyRef: {name: {{ quote $.Values.embeddings.apiKeySecret }}, key: api-key}}
  {{- end }}
  {{- if ($.Values.tracing).endpoint }}
  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ trimSuffix "/v1/traces" $.Values.tracing.endpoint | quote }}}
  - {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
  - {name: OTEL_TRACES_SAMPLER_ARG, value: {{ dig "sampleRatio" 1 $.Values.tracing | quote }}}
  {{- with $.Values.tracing.headersSecret }}
  - name: OTEL_EXPORTER_OTLP_HEADERS
    valueFrom: {secretKeyRef: {name: {{ quote . }}, key: headers}}
  {{- end }}
  {{- end }}
{{- $storage := ternary $.Values.storage dict (eq (last .) "gateway") }}
{{- with $storage.credentialsSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
resources: {{- toYaml (get $.Values (last .)).resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if $.Values.packageIndex.credentialsSecret }}
  - {name: index-credentials, mountPath: /etc/skill-index/credentials}
  {{- end }}
  {{- if ($.Values.npmRegistry).credentialsSecret }}
  - {name: npm-credentials, mountPath: /etc/skill-index/npm-credentials}
  {{- end }}
  {{- if $.Values.packageIndex.caConfigMap }}
  - {name: index-ca, mountPath: /etc/skill-index/ca}
  {{- end }}
  {{- if or ($.Values.registries).credentialsSecrets ($.Values.registries).caConfigMap }}
  - {name: registries, mountPath: /etc/skill-registries}
  {{- end }}
  {{- if and (eq (last .) "controller") (or ($.Values.consul).tokenSecret ($.Values.consul).caConfigMap) }}
  - {name: consul, mountPath: /etc/skill-consul}
  {{- end }}
  {{- if dig "tlsSecret" "" (get $.Values (last .)) }}
  - {name: tls, mountPath: /etc/skill-gateway/tls}
  {{- end }}
  {{- if $storage.claim }}
  - {name: storage, mountPath: /var/lib/skill-storage}
  {{- end }}
  {{- if $storage.caConfigMap }}
  - {name: storage-ca, mountPath: /etc/skill-storage}
  {{- end }}
  {{- if and (eq (last .) "gateway") (include "skill-operator.modelSecrets" $) }}
  - {name: model-keys, mountPath: /etc/skill-models}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
Binds a component's ServiceAccount. Takes (list $ COMPONENT KIND ROLE NAMESPACE);
an empty namespace means the whole cluster.
*/}}
{{- define "skill-operator.binding" -}}
{{- $namespace := index . 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ index . 3 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "skill-operator.labels" (slice . 0 2) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 2 }}, name: {{ index . 3 }}}
subjects:
  - kind: ServiceAccount
    name: skill-{{ index . 1 }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* A component's ServiceAccount, bound to its three roles. */}}
{{- define "skill-operator.account" -}}
{{- $ := first . }}
{{- $component := last . }}
{{- $name := print "skill-" $component -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "skill-operator.metadata" . | nindent 2 }}
{{- include "skill-operator.binding" (list $ $component "Role" $name $.Release.Namespace) }}
{{- include "skill-operator.binding" (list $ $component "ClusterRole" (print $name "-cluster") "") }}
{{- range $.Values.namespaces | default (list "") }}
{{- include "skill-operator.binding" (list $ $component "ClusterRole" (print $name "-skills") .) }}
{{- end }}
{{- end }}
