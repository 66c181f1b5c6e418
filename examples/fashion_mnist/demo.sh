#!/bin/bash
# Trains model.pbtxt on a master, two ps and two worker processes, and prints its accuracy on the test images.
set -euo pipefail
here=$(dirname "$0")
# With setpriv, the processes also stop if this script is killed.
tryst=(setpriv --pdeathsig TERM "${TRYST:-$here/../../bazel-bin/tryst}")

exec {cluster_output}< <(exec "${tryst[@]}" local --ps 2 --workers 2)
cluster=$!
trap 'kill "$cluster" 2>/dev/null && wait "$cluster"' EXIT
read -r -u "$cluster_output" target

echo "Training a Fashion-MNIST classifier on two ps and two worker processes, through the master at $target"
"${tryst[@]}" run "$here/model.pbtxt" --target "$target" \
  --init init --step train --steps 3000 --report loss --fetch accuracy
