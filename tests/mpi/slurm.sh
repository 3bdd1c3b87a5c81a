#!/bin/bash
# slurm.sh COMMAND...: starts Slurm on node1 and node2 of machines.sh, and runs a command once both are ready.
# Each claims 16 cores and 4 GPUs. The cluster's files go in the folder `slurm`.
set -eu
folder=$PWD/slurm
mkdir "$folder"
export SLURM_CONF=$folder/slurm.conf

cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
MailProg=/bin/true
StateSaveLocation=$folder
SlurmdSpoolDir=/run/%n
TmpFS=/run/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/%n.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/%n.log
NodeName=node[1-2] CPUs=16 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
END
mkdir /run/node{1,2}
for gpu in /run/gpu{0..3}; do ln -s /dev/null "$gpu"; done
echo "Name=gpu File=/run/gpu[0-3]" >"$folder/gres.conf"

slurmctld
for node in node1 node2; do
    "$(dirname "$0")/machines.sh" on $node slurmd
done
for _ in $(seq 300); do
    [ "$(sinfo --noheader --states=idle --format=%D)" != 2 ] || exec "$@"
    sleep 0.1
done
cat "$folder"/*.log >&2
exit 1
