{{- $labels := include "skill-operator.labels" (list $ "gateway") -}}
# A run is audited as the caller in its `spec.origin`, and shown to that caller. The API server
# applies this rule itself, so it needs no key and holds while the operator is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: skill-run-origin
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [skill-operator.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [skillruns]
  validations:
    - expression: >-
        oldObject != null || !has(object.spec.origin) ||
        request.userInfo.username in [
        "system:serviceaccount:{{ .Release.Namespace }}:skill-gateway",
        "system:serviceaccount:{{ .Release.Namespace }}:skill-controller"]
      message: only the operator may set spec.origin. Leave it out
    - expression: >-
        oldObject == null || (has(object.spec.origin)
        ? has(oldObject.spec.origin) && object.spec.origin == oldObject.spec.origin
        : !has(oldObject.spec.origin))
      message: spec.origin cannot change
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: skill-run-origin
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: skill-run-origin
  validationActions: [Deny]
