name: find-primes-v1
version: 1.0.0
description: Counts the primes in a range and lists the first of them, reporting progress as it goes.
when_to_use: The user asks whether a number is prime, or for the primes between two numbers.
timeout_seconds: 30
idempotent: true
tags: [math]

inputs:
  - {name: start, type: integer, default: 2, minimum: 0, maximum: 100000000, description: The first number to try}
  - {name: end, type: integer, required: true, minimum: 0, maximum: 100000000, description: The last number to try}
  - {name: limit, type: integer, default: 20, minimum: 0, maximum: 1000, description: How many primes to list}
outputs:
  - {name: count, type: integer, description: How many primes the range holds}
  - {name: primes, type: array, items: integer, description: The smallest of them}

examples:
  - input: {end: 30}
  - input: {start: 1000000, end: 1000100, limit: 3}
  - input: {start: 10, end: 5}
    error: E_SKILL_001
errors:
  - {code: E_SKILL_001, meaning: The range is empty, hint: Send an end that is not below start}
