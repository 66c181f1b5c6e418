#!/bin/bash
# Runs train.py on this machine, with one parameter server and two workers of either kind.
#
#   run.sh tryst|tensorflow [train.py's options]
#
# $PYTHON has TensorFlow, and $TRYST is the binary. TensorFlow's servers, the chief's too, listen on every interface.
set -euo pipefail
here=$(dirname "$0")
python=${PYTHON:-python3}

case ${1:-} in
  tryst) server=("${TRYST:-$here/../../bazel-bin/tryst}" worker) ;;
  tensorflow) server=("$python" "$here/train.py") ;;
  *) echo "usage: $0 tryst|tensorflow [train.py's options]" >&2 && exit 2 ;;
esac
shift

cluster=$("$python" -c '
import json, socket
probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(4)]
chief, ps, *workers = (f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes)
print(json.dumps({"chief": [chief], "ps": [ps], "worker": workers}))')
config() { printf '{"cluster": %s, "task": {"type": "%s", "index": %s}}' "$cluster" "${1%:*}" "${1#*:}"; }

servers=()
trap 'kill "${servers[@]}"; wait' EXIT
for task in ps:0 worker:0 worker:1; do
  TF_CONFIG=$(config "$task") "${server[@]}" >/dev/null &
  servers+=($!)
done
TF_CONFIG=$(config chief:0) "$python" "$here/train.py" "$@"
