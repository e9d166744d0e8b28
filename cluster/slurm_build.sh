#!/usr/bin/env bash
# Builds a memory on Slurm: a job array of `cbdt build --shard`, then `cbdt merge` once all have succeeded.
# Prints the merge job's id. Pre-empted jobs are requeued, and the same command resumes after a failure.
set -euo pipefail
options=()
while [[ $# -gt 0 && $1 == -* ]]; do options+=("$1") && shift; done
if [[ $# -lt 4 || $3 != -- || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 [--SBATCH_OPTION=VALUE]... WORKERS MEMORY -- BUILD_FLAGS" >&2
    exit 2
fi
workers=$1 memory=$2 cbdt=${CBDT:-cbdt}
shift 3

# The commands are the jobs' arguments, so no shell ever reads them as code.
submit() { sbatch --parsable --requeue "$@" | cut -d';' -f1; }
shares=$(submit --job-name=cbdt-build --array="0-$((workers - 1))" "${options[@]}" \
    /dev/stdin "$cbdt" build "$@" --out "$memory" <<JOB
#!/bin/sh
exec "\$@" --shard "\$SLURM_ARRAY_TASK_ID/$workers"
JOB
)
# Merging needs no GPU.
without_gpus=()
for option in "${options[@]}"; do [[ $option == -G* || ${option%%=*} =~ gres|gpu ]] || without_gpus+=("$option"); done
submit --job-name=cbdt-merge --dependency="afterok:$shares" --kill-on-invalid-dep=yes "${without_gpus[@]}" \
    /dev/stdin "$cbdt" merge "$memory" <<<$'#!/bin/sh\nexec "$@"'
