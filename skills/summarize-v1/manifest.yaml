name: summarize-v1
version: 1.0.0
description: Summarises a text of any length in a few sentences.
when_to_use: The user wants the gist of an article, a report or a long thread.
aliases: [/summarize]
triggers: [summarize, summarise, tl;dr]
summary: ${{ output.summary }}
tags: [text]
dependencies:
  skills: [chunk-text-v1, summarize-passage-v1>=1.0]

inputs:
  - {name: text, type: string, required: true, min_length: 1, max_length: 1000000, description: The text}
  - {name: sentences, type: integer, default: 3, minimum: 1, maximum: 10, description: How long the summary may be}
outputs:
  - {name: summary, type: string}
  - {name: passages, type: integer, description: Into how many parts the text was cut}

examples:
  - input: {text: Tea came from China. It reached Europe by sea., sentences: 1}
    mocks:
      - {skill: chunk-text-v1, output: {chunks: [Tea came from China., It reached Europe by sea.]}}
      - {skill: summarize-passage-v1, output: {summary: Tea travelled west.}}
