#!/usr/bin/env bash
# usage: unshare --net pretend_slurm.sh FOLDER
# A real Slurm with four pretend nodes of two GPUs each, in a network that has only loopback. Prints
# "ready", and stops when its standard input closes. Needs root.
set -eu
folder=$1
export SLURM_CONF=$folder/slurm.conf
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # with only 127.0.0.1, getaddrinfo finds no IPv4
mkdir "$folder/state"
node="NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=2000 Gres=gpu:h100:2"
cat >"$SLURM_CONF" <<END
ClusterName=pretend
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.sock
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool-%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=n[1-2] Port=[17001-17002] Features=new $node
NodeName=n[3-4] Port=[17003-17004] Features=old $node
PartitionName=gpu Nodes=ALL Default=YES
PartitionName=short Nodes=n[2-3]
END
# Slurm sets CUDA_VISIBLE_DEVICES only for device files. These are copies of the null device.
mknod "$folder/gpu0" c 1 3
mknod "$folder/gpu1" c 1 3
echo "Name=gpu Type=h100 File=$folder/gpu[0-1]" >"$folder/gres.conf"
mungekey --create --keyfile="$folder/munge.key"

daemons=()
start() {
  "$@" </dev/null >>"$folder/daemons.log" 2>&1 &
  daemons+=($!)
}
stop() {
  timeout 5 scancel --user=root || true
  for _ in $(seq 5); do [[ -z $(timeout 1 squeue --noheader) ]] || sleep 0.2; done
  kill "${daemons[@]}" || true
  wait
}
trap stop EXIT

start munged --foreground --socket="$folder/munge.sock" --key-file="$folder/munge.key" \
  --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed"
for _ in $(seq 100); do [[ -S $folder/munge.sock ]] || sleep 0.1; done
start slurmctld -D
for name in n1 n2 n3 n4; do start slurmd -D -N "$name"; done
is_ready() { [[ $(timeout 2 sinfo --noheader -p gpu -t idle -o %D) == 4 ]]; }
until is_ready; do
  ((SECONDS < 60))
  sleep 0.25
done
echo ready
read -r _ || true
