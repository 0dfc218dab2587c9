#!/usr/bin/env bash
# A one-node Slurm on loopback with a stand-in GPU, for tests. Needs root, slurm-wlm and munge.
# Usage: slurm.sh start|stop FOLDER. Clients need SLURM_CONF=FOLDER/slurm.conf and FOLDER/bin on PATH.
set -euo pipefail
folder=$(realpath -m "$2")
export SLURM_CONF=$folder/slurm.conf

start() {
    mkdir -p "$folder"/{bin,state,spool}
    local host
    host=$(hostname -s)
    cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000 Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
    echo "Name=gpu File=/dev/null" >"$folder/gres.conf"
    # Snakemake's job step drops SLURM_CONF before it calls srun.
    printf '#!/bin/sh\nSLURM_CONF="%s" exec %s "$@"\n' "$SLURM_CONF" "$(command -v srun)" >"$folder/bin/srun"
    chmod +x "$folder/bin/srun"
    mungekey --create --force --keyfile "$folder/munge.key"
    # --force lets munged use a private temporary folder.
    munged --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" \
        --pid-file "$folder/munged.pid" --log-file "$folder/munged.log" --seed-file "$folder/munged.seed"
    slurmctld
    slurmd
    for _ in $(seq 60); do
        [[ $(sinfo --noheader --format %t) == idle ]] && return
        sleep 0.5
    done
    cat "$folder"/*.log >&2
    stop
    return 1
}

stop() {
    for daemon in slurmd slurmctld munged; do
        [[ ! -s $folder/$daemon.pid ]] || kill "$(cat "$folder/$daemon.pid")"
    done
}

case $1 in
start | stop) "$1" ;;
*) echo "Usage: slurm.sh start|stop FOLDER" >&2 && exit 2 ;;
esac
