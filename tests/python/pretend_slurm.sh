#!/usr/bin/env bash
# usage: unshare --net pretend_slurm.sh FOLDER [accounting]
# A real Slurm with four pretend nodes of two GPUs each, in a network that has only loopback. Prints
# "ready", and stops when its standard input closes. Needs root.
set -eu
folder=$1
accounting=${2-}
export SLURM_CONF=$folder/slurm.conf
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # with only 127.0.0.1, getaddrinfo finds no IPv4
mkdir "$folder/state"
node="NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=16384 Gres=gpu:h100:2"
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
SelectTypeParameters=CR_CPU_Memory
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
  kill -KILL "${daemons[@]}" || true # their state is thrown away
  wait 2>/dev/null
}
trap stop EXIT
wait_for() {
  until "$@"; do
    ((SECONDS < 60))
    sleep 0.25
  done
}
listens() { [[ -n $(ss --no-header --listening --tcp "sport = $1") ]]; }
start_accounting() {
  local database=(--no-defaults --user=root --datadir="$folder/database"
    --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0)
  mariadb-install-db "${database[@]}" --skip-test-db --skip-name-resolve >>"$folder/daemons.log" 2>&1
  start mariadbd "${database[@]}" --skip-grant-tables --bind-address=127.0.0.1 \
    --socket="$folder/database.sock"
  install --mode=600 /dev/stdin "$folder/slurmdbd.conf" <<END
DbdHost=localhost
SlurmUser=root
AuthInfo=socket=$folder/munge.sock
PidFile=$folder/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
END
  cat >>"$SLURM_CONF" <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$folder/munge.sock
AccountingStorageEnforce=limits,qos
AccountingStorageTRES=gres/gpu
END
  wait_for listens 3306
  start slurmdbd -D
  wait_for listens 6819
  sacctmgr --immediate add cluster pretend >>"$folder/daemons.log"
}

start munged --foreground --socket="$folder/munge.sock" --key-file="$folder/munge.key" \
  --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed"
for _ in $(seq 100); do [[ -S $folder/munge.sock ]] || sleep 0.1; done
[[ -z $accounting ]] || start_accounting
start slurmctld -D
for name in n1 n2 n3 n4; do start slurmd -D -N "$name"; done
is_ready() { [[ $(timeout 2 sinfo --noheader -p gpu -t idle -o %D) == 4 ]]; }
wait_for is_ready
echo ready
read -r _ || true
