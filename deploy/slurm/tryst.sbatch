#!/bin/bash
# Runs one job on a cluster of its own: sbatch tryst.sbatch GRAPH [FLAG of `tryst submit`]...
# Submit it from a folder that all nodes share. Its checkpoints go to tryst-JOBID there.
#SBATCH --job-name=tryst
#SBATCH --ntasks=4
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# If sbatch ran inside another job's step, that step's layout and CPU masks have come along.
if [[ -v SLURM_STEP_NODELIST ]]; then unset "${!SLURM_STEP_@}" "${!SLURM_CPU_BIND@}"; fi

# Jobs that share a node need different ports.
cluster=(--slurm-jobs "${TRYST_SLURM_JOBS:-ps=2,worker}" --slurm-port $((20000 + SLURM_JOB_ID % 96 * 128)))
folder=$PWD/tryst-$SLURM_JOB_ID
certs=$folder/certs
servers=()
trap 'kill "${servers[@]}" 2>/dev/null && wait; rm -rf "$certs"' EXIT

# A job that is requeued may get other nodes, and so needs new certificates.
rm -rf "$certs"
mkdir -p "$folder"
tryst certs "${cluster[@]}" --out "$certs" >/dev/null
as() { tls=(--tls-cert "$certs/$1.pem" --tls-key "$certs/$1.key" --tls-ca "$certs/ca.pem"); }

# Slurm does not restart a single task, so each runs in a loop.
as '{task}'
srun --quiet bash -c 'until "$@" >/dev/null; do sleep 1; done' - tryst worker "${cluster[@]}" "${tls[@]}" &
servers+=($!)

as master
exec {master_output}< <(exec tryst master "${cluster[@]}" "${tls[@]}" --listen 127.0.0.1:0)
servers+=($!)
read -r -u "$master_output" target

as client
id=$(tryst submit "$@" --checkpoint "$folder/checkpoints" --target "$target" "${tls[@]}")

# It is `wait` that saves the results of --fetch NAME=FILE.npy.
fetches=()
while (($#)); do
  case $1 in
    --fetch) fetches+=("$1" "$2") ;;
    --fetch=*) fetches+=("$1") ;;
  esac
  shift
done
tryst wait "$id" "${fetches[@]}" --target "$target" "${tls[@]}"
