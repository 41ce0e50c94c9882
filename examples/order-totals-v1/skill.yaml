name: order-totals-v1
version: 1.0.0
description: Counts one customer's orders in PostgreSQL and adds up their amounts.
inputs:
  - {name: customer, type: string, required: true, description: The customer's id}
outputs:
  - {name: orders, type: integer}
  - {name: total, type: number}
examples:
  - input: {customer: c-1001}
errors:
  - {code: E_SKILL_001, meaning: The customer has no orders, hint: Check the id with the user}
idempotent: true
dependencies:
  python: [pg8000>=1.31]
permissions:
  network:
    - {namespace: databases, pod_labels: {app: orders}, ports: [5432]}
  secrets:
    - name: orders-reader
      env: {PGHOST: host, PGPORT: port, PGUSER: user, PGPASSWORD: password, PGDATABASE: database}
