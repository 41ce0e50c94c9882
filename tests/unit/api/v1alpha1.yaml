# Objects as release 0.1.0 stores them. Never edit this: add a file for a new format.
SkillRevision:
  metadata:
    namespace: default
    name: word-count-v1-12a3606b29
    uid: u
  spec:
    skill: word-count-v1
    digest: 4baefef37383d4836f22ef46bebd35b27d4b1ba51d184f6ac8c20018d6f209a4
    version: '1'
    contract: '{"name":"word-count-v1","version":"1","description":"Counts the words of a text and lists
      the most frequent ones.","shape":"typed","document":"skill.md","inputSchema":{"type":"object","properties":{"text":{"type":"string","description":"The
      text to count"},"top":{"type":"integer","description":"How many words to list","default":3}},"additionalProperties":false,"required":["text"]},"outputSchema":{"type":"object","properties":{"words":{"type":["number","null"]},"top":{"type":["array","null"],"items":{"type":["object","null"],"properties":{"word":{"type":["string","null"]},"count":{"type":["number","null"]}}}}},"required":["words","top"]},"examples":[{"input":{"text":"tea
      or more tea","top":1},"file":"skill.md","line":25}],"errors":{"E_SKILL_001":{"meaning":"The text
      is empty","hint":"Send at least one word"}},"scripts":[]}'
    settings:
      mode: deployment
      entrypoint: run.py
      timeoutSeconds: 5.0
      memoryLimit: 256Mi
      resources:
        requests: {}
        limits: {}
      concurrency: 4
      isolation: process
      permissions:
        network: false
        filesystem:
          write: false
          delete: false
        allowedPaths: []
        volumes: []
        kubernetes: []
        secrets: []
      requiredPermissions: []
      dependencies:
        python: []
        apt: []
      env: {}
      idempotent: false
    bundle: H4sIAAAAAAAC/+2UwU7cMBCG9+ynGIXLRoJoA9sirdRTARWVqlWpxAGtwE1mwSWxU9sprDYr9SH6hH2Sjp0UVrTXwqHzSYkd2/N7xs6MbXXWLEf/lAnxcjqNLfG4nbzY37/v9+P7+d50BJPRE9A6Ly1tOfo/UXVjrIcvzmgx9N3SiYU1NRSmqrDwymgHw9xr02qPVgiLX1t0Hl5F06wyshyTYeZ8qXQqbo0tHU0Oy84Tj3c+mdO6W7TjNHNNpfw4FWoB2niIy2cCiMYq7cdRtGzrxo1XCVprbDKD5PDi9O3xycnFZJIn25DU6Jy8wjCjTa+RrNM0ygRf8I72yFMhvGnIl/NVEtbQ8tCQfRGCoc/YrmFh7DATB0Dp3+GOo3aa1cb5i8LUtdHjh8hMk8zTufiL471LM6hQDxK0a1g/A3oHV5/9/t2NqqqsLp8x//M8nz7O/+lkl/P/KdjZ2RGuMA3OoGk/V6oQYWQLzuh37X9/+JYLsbUFB+gKq5pQDkSccOCvsU87MAuQEHIcpC6hUm6YDRkDi5grpGQ0uiyKHeum9fBBWlkjJZgTHRwprEro4NOyQWo+ko2yGEYOcCHbysfevQ/QiY5c/eMhpehHB85TRl5RZ4mO3j+//wjq5FSc92ZI82hBBaKjhPd4hZZ6VE462KPnjbmFWurlECYZhdjIJgTxvvUhiiNja+nF5eVlrKIrqj/3mT/dDl99yj/UH6qGMtkoQLvruVgHgSh7eCfrpkL3oNhXz94OqErVxoYookavnW+Yh2pJV1diONXQUhzvUOr+MM6uZR/8NRY3jw+RDDZq7OZxKQdYN35JY6dIV0wiFUoX7zQeDkmNGIZhGIZhGIZhGIZhGIZhGIZhGIZhGIZ5Fn4BUZu3HwAoAAA=
Skill:
  metadata:
    annotations:
      skill-operator.dev/rollout: '{"stable":"a","history":["a"],"canary":{"revision":"c","percent":5.0,"since":1000.0},"announced":"c","holds":{"b":{"reason":"Aborted","message":"b
        was aborted by hand. Change the content, or run `skillctl retry`"}},"live":{"canary":{"enabled":true,"hashField":"id"},"scaling":{"min":1}},"answer":{"id":"1"}}'
      skill-operator.dev/command: '{"id":"1","verb":"abort","revision":"b"}'
  spec:
    source:
      configMapRef:
        name: words
    scope: public
    timeoutSeconds: 30s
  status:
    observedGeneration: -1
    conditions:
    - type: Ready
      status: 'True'
      reason: Canary
      message: c takes 5% of the keys
      lastTransitionTime: '1970-01-01T00:16:40Z'
    - type: Serving
      status: 'True'
      reason: Canary
      message: c takes 5% of the keys
      lastTransitionTime: '1970-01-01T00:16:40Z'
    version: '1'
    mode: deployment
    latestRevision: c
    traffic:
    - revision: a
      uid: uid-a
      version: '1'
      track: stable
      percent: 95.0
    - revision: c
      uid: uid-c
      version: '1'
      track: canary
      percent: 5.0
    revisions:
    - name: c
      version: '1'
    - name: b
      version: '1'
    - name: a
      version: '1'
    live:
      canary:
        enabled: true
        trafficPercent: 5.0
        hashField: id
        steps: []
        interval: 300.0
      scope: private
      enabled: true
      scaling:
        min: 1
        max: 4
      tags: []
    analysis:
      window: c/id/5/1000/0
      verdict: wait
      message: ''
      stable:
        calls: 0
        failures: 0
      canary:
        calls: 0
        failures: 0
    warnings: []
    rollout: '{"stable":"a","history":["a"],"canary":{"revision":"c","percent":5.0,"since":1000.0},"announced":"c","holds":{"b":{"reason":"Aborted","message":"b
      was aborted by hand. Change the content, or run `skillctl retry`"}},"live":{"canary":{"enabled":true,"hashField":"id"},"scaling":{"min":1}},"answer":{"id":"1"}}'
SkillRun:
  spec:
    skill: word-count-v1
    input:
      text: a b
    inputText: '{"text":"a b"}'
    confirm: false
    cancel: false
    origin:
      caller: agent
      headers: {}
      key: 7
  status:
    phase: Succeeded
    conditions:
    - type: Finished
      status: 'True'
      reason: Succeeded
      message: ''
      lastTransitionTime: '1970-01-01T00:00:00Z'
    - type: Complete
      status: 'True'
      reason: Succeeded
      message: ''
      lastTransitionTime: '1970-01-01T00:00:00Z'
    revision: a
    track: stable
    completionTime: '1970-01-01T00:00:00Z'
    duration: 0.100s
    progress:
      sequence: 1
      event: step
      data:
        n: 1
    earlierProgress: []
    output:
      words: 2
    outputText: '{"words":2}'
SkillPolicy:
  spec:
    namespaces:
    - sales
    kubernetes: []
    secrets:
    - orders-reader
    volumes: []
    serviceAccounts: []
    images: []
    network:
      internet: false
      peers:
      - namespace: databases
        podLabels: {}
        ports:
        - 5432
      withInternet: []
    permissions: []
    maxResources: {}
