#!/bin/sh
# Says what the script $1 would lack here, without running it. The call brings the judges as files.
# Each line of output is a finding: `start` or `later`, a cause, and a detail, between tabs.
script=$SKILL_DIR/$1
first=$(head -n 1 "$script" | tr -d '\r')

need() {
  for program; do
    command -v "$program" >/dev/null && return
  done
  printf 'start\tinterpreter\t%s\n' "$1"
  exit
}

case $1:$first in
  *.py:* | *:'#!'*python* | *:'#!'*'uv run'*) need python3 && exec python3 -P judge.py "$script" ;;
  *.js:* | *.[mc]js:* | *.ts:* | *:'#!'*node*)
    need node && exec node --no-warnings --experimental-import-meta-resolve judge.mjs "$script" ;;
  *.sh:* | *.bash:*) need bash sh ;;
  *.rb:*) need ruby ;;
  *.pl:*) need perl ;;
  *.ps1:*) need pwsh ;;
  *) need "$(echo "$first" | sed -E 's,^#! *([^ ]*/)?(env +(-S +)?)?([^ ]+).*,\4,')" ;;
esac
