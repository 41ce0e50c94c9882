# What order-totals-v1 needs from the platform team.
apiVersion: skill-operator.dev/v1alpha1
kind: SkillPolicy
metadata:
  name: order-totals
spec:
  namespaces: [sales]
  secrets: [orders-reader]
  network:
    peers:
      - {namespace: databases, ports: [5432]}
