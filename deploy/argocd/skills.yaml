# Syncs a repository made by `skillctl init --gitops`.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: skills
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/skills.git
    path: .
    helm:
      valueFiles: [values-prod.yaml]
      ignoreMissingValueFiles: true
  destination:
    server: https://kubernetes.default.svc
    namespace: default
  syncPolicy:
    automated: {prune: true, selfHeal: true}
