#!/usr/bin/env bash
# Runs the demo through a real one-node Slurm on loopback, in shards, and compares it with a local run.
#   sudo benchmarks/slurm.sh FOLDER [CONFIG...]
# It needs Debian's slurm-wlm and munge, and acnegrade[slurm] on the PATH. Use a spare machine.
set -euo pipefail
conf=/etc/slurm/slurm.conf  # jobs look for it there, whatever SLURM_CONF says
if [ -e $conf ]; then
  echo "$conf exists, so this machine has a Slurm of its own. Nothing was changed." >&2
  exit 1
fi
folder=$(realpath -m "$1")
configs=$(for file in "${@:2}"; do realpath "$file"; done)
acnegrade init "$folder"
cd "$folder"
state=$(mktemp -d)
trap 'kill $(jobs -p); rm -rf $conf "$state"' EXIT

cat > $conf <<EOF
ClusterName=demo
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
MpiDefault=none
ReturnToService=2
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000
PartitionName=cpu Nodes=ALL Default=YES State=UP
PartitionName=gpu Nodes=ALL State=UP
EOF
if ! munge -n >/dev/null 2>&1; then
  mkdir -p /run/munge
  munged --foreground --force 2> munge.log &
  until munge -n >/dev/null 2>&1; do sleep 1; done
fi
slurmctld -D 2> slurmctld.log &
slurmd -D 2> slurmd.log &
timeout 60 sh -c 'until sinfo -h -o %T 2>/dev/null | grep -q idle; do sleep 1; done'

mapfile -t options < <(if [ -n "$configs" ]; then printf '%s\n' --configfile "$configs"; fi)
# Each run has its own cache. With no accounting database, the plugin must ask squeue.
acnegrade run weights "${options[@]}" --config results=cluster cache=cluster/cache shards=3
HF_HUB_OFFLINE=1 acnegrade run --workflow-profile profiles/slurm --cores 8 --retries 0 \
  --slurm-status-command squeue --slurm-no-account --slurm-init-seconds-before-status-checks 2 \
  --seconds-between-status-checks 2 "${options[@]}" --config results=cluster cache=cluster/cache shards=3
acnegrade run "${options[@]}" --config results=local cache=local/cache

python - <<'EOF'
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

tables = list(Path("local").glob("*/**/predictions.parquet"))
assert tables
worst = 0
for table in tables:
    ours, theirs = (pq.read_table(Path(top, *table.parts[1:])).to_pydict() for top in ("local", "cluster"))
    assert all(ours[name] == theirs[name] for name in ("photo", "grade", "count")), table
    worst = max(worst, np.abs(np.subtract(ours["probabilities"], theirs["probabilities"])).max())
print(f"{len(tables)} tables have equal grades and counts. Probabilities differ by {worst:.2g} at most.")
EOF
