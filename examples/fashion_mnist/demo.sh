#!/bin/bash
# Submits model.pbtxt as a job to a master with two ps and two worker processes, follows its training, and prints its
# accuracy on the test images.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
program=$here/../../bazel-bin/tryst                # In a checkout,
[[ -x $program ]] || program=$here/../../../bin/tryst # or installed.
# With setpriv, the processes also stop if this script is killed.
tryst=(setpriv --pdeathsig TERM "${TRYST:-$program}")

exec {cluster_output}< <(exec "${tryst[@]}" local --ps 2 --workers 2 --log-level warning)
cluster=$!
trap 'kill "$cluster" 2>/dev/null && wait "$cluster"' EXIT
read -r -u "$cluster_output" TRYST_TARGET
export TRYST_TARGET

job=$("${tryst[@]}" submit "$here/model.pbtxt" --name fashion-mnist \
  --init init --step train --steps 3000 --report loss --fetch accuracy)
echo "Job $job trains a Fashion-MNIST classifier on two ps and two worker processes, with the master at $TRYST_TARGET"
"${tryst[@]}" wait "$job"
