name: redundancy-v1
version: 1.0.0
description: Tells how much of a text is repetition, with a tool from another container.
dependencies:
  skills: [gzip-size-v1]
inputs:
  - {name: text, type: string, required: true, min_length: 1, max_length: 100000}
outputs:
  - {name: percent, type: integer}
examples:
  - input: {text: again again again again again again again again}
    mocks:
      - {skill: gzip-size-v1, output: {exit_code: 0, stdout: "29\n", stderr: "", files: {}}}
