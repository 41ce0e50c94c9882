#!/bin/sh
# The text follows `--` on the command line.
printf %s "$2" | gzip | wc -c
