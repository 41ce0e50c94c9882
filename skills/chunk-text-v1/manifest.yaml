name: chunk-text-v1
version: 1.0.0
description: Cuts a text into chunks of a given size, between paragraphs or sentences where it can.
idempotent: true
cache: {ttl: 10m}
scaling: {min: 0}
tags: [text]

inputs:
  - {name: text, type: string, required: true, description: The text to cut}
  - {name: size, type: integer, default: 6000, minimum: 20, description: The most characters in a chunk}
outputs:
  - {name: chunks, type: array, items: string}

examples:
  - input: {text: Tea came from China. It reached Europe by sea., size: 30}
