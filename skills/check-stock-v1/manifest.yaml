name: check-stock-v1
version: 1.0.0
description: Tells how many of an item the demo shop has.
idempotent: true
scaling: {min: 0}
tags: [shop]

inputs:
  - {name: sku, type: string, required: true, description: "The item, such as A1"}
outputs:
  - {name: count, type: integer}

examples:
  - input: {sku: A1}
  - {input: {sku: Z9}, error: E_NO_ITEM}
errors:
  - {code: E_NO_ITEM, meaning: The shop has no such item, hint: Send A1 or B2}
