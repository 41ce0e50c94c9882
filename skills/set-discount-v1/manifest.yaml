name: set-discount-v1
version: 1.0.0
description: Sets an item's discount in the demo shop, which is discounts.json in the workspace.
workspace: true
scaling: {min: 0}
tags: [shop]

inputs:
  - {name: sku, type: string, required: true, description: The item}
  - {name: percent, type: integer, required: true, minimum: 0, maximum: 90}
outputs:
  - {name: previous, type: integer, description: The discount that it had}

examples:
  - input: {sku: A1, percent: 20}
