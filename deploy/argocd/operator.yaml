# Installs the operator from a copy of this repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: skill-operator
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/skill-operator.git
    path: charts/skill-operator
    helm:
      valuesObject:
        image: {repository: registry.example.com/skill-operator, tag: 0.1.0}
  destination:
    server: https://kubernetes.default.svc
    namespace: skill-system
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
