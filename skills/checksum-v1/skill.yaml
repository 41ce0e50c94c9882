name: checksum-v1
version: 1.0.0
description: Computes the SHA-256, SHA-512, SHA-1 or MD5 checksum of base64-encoded bytes.
entrypoint: run.sh
idempotent: true

inputs:
  # run.sh relies on this pattern: base64 has no character that JSON must escape.
  - name: base64
    type: string
    required: true
    pattern: ^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$
    description: The bytes, in base64
  - {name: algorithm, type: enum, values: [sha256, sha512, sha1, md5], default: sha256}
outputs:
  - {name: algorithm, type: string}
  - {name: checksum, type: string, pattern: "^[0-9a-f]+$"}

examples:
  - input: {base64: aGVsbG8=}
  - input: {base64: aGVsbG8=, algorithm: md5}
