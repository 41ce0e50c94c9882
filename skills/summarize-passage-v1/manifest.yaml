name: summarize-passage-v1
version: 1.0.0
description: Has a language model summarise one short passage.
when_not_to_use: The text is longer than a few pages. Use summarize-v1 for that.
model_requirements: {min_context_length: 4000}
# With no model, or with one that fails, the passage's own sentences stand in.
fallback: pick-sentences-v1
idempotent: true
scaling: {min: 0}
tags: [text]

inputs:
  - {name: text, type: string, required: true, description: The passage}
  - {name: sentences, type: integer, default: 3, minimum: 1, maximum: 10, description: How long the summary may be}
outputs:
  - {name: summary, type: string}

examples:
  - input: {text: Tea came from China. It reached Europe by sea., sentences: 1}
    mocks:
      - {reply: Tea travelled west., contains: Tea came from China}
