name: gzip-size-v1
version: 1.0.0
description: Tells how large a text is after BusyBox's gzip has packed it.
mode: job
image: busybox:1.37
entrypoint: run.sh
timeout_seconds: 30
inputs:
  - {name: text, type: string, required: true, max_length: 100000, flag: positional}
