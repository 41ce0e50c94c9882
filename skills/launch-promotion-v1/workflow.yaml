name: launch-promotion-v1
version: 1.0.0
description: Discounts an item that is overstocked, and tells its customers. A demo shop stands in for a real one.
tags: [shop]

inputs:
  - {name: sku, type: string, required: true, description: "The item, such as A1"}
  - {name: phones, type: array, items: string, default: [], max_items: 1000, description: Whom to tell}

steps:
  - {id: stock, uses: check-stock-v1, with: {sku: "${{ inputs.sku }}"}, retries: 2}
  - id: price
    uses: set-discount-v1
    if: ${{ steps.stock.count > 100 }}
    with: {sku: "${{ inputs.sku }}", percent: 20}
    undo:
      uses: set-discount-v1
      with: {sku: "${{ inputs.sku }}", percent: "${{ output.previous }}"}
  - id: sms
    uses: send-sms-v1
    if: ${{ steps.price != null }}
    for_each: ${{ inputs.phones }}
    with: {to: "${{ item }}", text: "${{ inputs.sku }} is now 20% off."}

outputs:
  - {name: discounted, type: boolean, value: "${{ steps.price != null }}"}
  - {name: sent, type: integer, value: "${{ steps.sms == null ? 0 : size(steps.sms) }}"}

errors:
  - {code: E_NO_ITEM, meaning: The shop has no such item, hint: Send A1 or B2}
  - {code: E_BAD_NUMBER, meaning: A phone number is wrong, hint: The discount was taken back. Correct the number}

mocks:
  - {skill: check-stock-v1, input: {sku: A1}, output: {count: 250}}
  - {skill: check-stock-v1, output: {count: 12}}
  - {skill: set-discount-v1, output: {previous: 0}}
  - {skill: send-sms-v1, input: {to: nobody}, error: E_BAD_NUMBER}
  - {skill: send-sms-v1, output: {file: outbox/15550100.txt}}
examples:
  - input: {sku: A1, phones: ["+15550100"]}
  - input: {sku: B2}
  - {input: {sku: A1, phones: [nobody]}, error: E_BAD_NUMBER}
