#!/bin/sh
# Runs the main job with the `tokenloom` on the PATH, in the current folder. Every wheel is tried so.
set -eu
project=$(dirname "$0")/..
tokenloom run "$project/docs/*.md" -o out --vocab-size 2000
tokenloom verify out/tokens -t out/tokenizer
test -s out/report.html
tokenloom encode -t out/tokenizer < "$project/README.md" | tokenloom decode -t out/tokenizer |
  cmp - "$project/README.md"
