name: pick-sentences-v1
version: 1.0.0
description: Picks the sentences of a passage that hold its commonest words. It needs no model.
idempotent: true
scaling: {min: 0}
tags: [text]

inputs:
  - {name: text, type: string, required: true, description: The passage}
  - {name: sentences, type: integer, default: 3, minimum: 1, maximum: 10, description: How many to pick}
outputs:
  - {name: summary, type: string}

examples:
  - input: {text: Tea came from China. Ships brought the tea west. It rained., sentences: 2}
