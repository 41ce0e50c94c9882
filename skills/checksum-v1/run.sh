#!/bin/sh
# The contract admits no quote, comma or escape in either value, so cutting the JSON apart is safe.
set -eu

request=$(tr -d '{}" \n\\' | tr ',' '\n')

field() {
    printf '%s\n' "$request" | while IFS=: read -r key value; do
        if [ "$key" = "$1" ]; then printf '%s' "$value"; fi
    done
}

algorithm=$(field algorithm)
line=$(field base64 | base64 -d | "${algorithm}sum")
printf '{"algorithm": "%s", "checksum": "%s"}\n' "$algorithm" "${line%% *}"
