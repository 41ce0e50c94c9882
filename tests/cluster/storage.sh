#!/bin/bash
# Makes the claim and the Secret that values.yaml names. Run it with `testbed run`, before Helm.
set -euo pipefail
mkdir -p -m 777 "$TESTBED_STATE/storage"
kubectl get persistentvolumeclaim skill-storage -n skill-system >/dev/null 2>&1 && exit
kubectl delete persistentvolume skill-storage --ignore-not-found >/dev/null
kubectl apply --server-side -f - >/dev/null <<END
apiVersion: v1
kind: Namespace
metadata: {name: skill-system}
---
apiVersion: v1
kind: Secret
metadata: {namespace: skill-system, name: model-key}
stringData: {api-key: sk-model-s3cret}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: skill-storage}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 10Gi}
  claimRef: {namespace: skill-system, name: skill-storage}
  hostPath: {path: "$TESTBED_STATE/storage"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: skill-system, name: skill-storage}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
  storageClassName: ""
END
