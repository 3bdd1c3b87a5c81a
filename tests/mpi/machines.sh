#!/bin/bash
# machines.sh COUNT COMMAND...: runs a command on node1 of that many machines, which can reach each other only by TCP.
#
# Each machine is a network namespace with a host name, on a cable of that name to one switch. All of it lies within
# new namespaces, so nothing can be reached from outside, and every process ends with the command. In there,
# `machines.sh on HOST COMMAND` stands in for ssh, and `machines.sh on switch ip link set node2 down` cuts a cable.
set -eu
PATH=$PATH:/usr/sbin
self=$(realpath "$0")

if [ "$1" = on ]; then
    host=$2
    shift 2
    exec nsenter --net="/run/$host.net" --uts="/run/$host.uts" sh -c "$*"
fi

if [ "$1" != inside ]; then
    exec unshare --net --mount --pid --fork --kill-child --mount-proc "$self" inside "$@"
fi
count=$2
shift 2

add_machine() {
    touch "/run/$1.net" "/run/$1.uts"
    unshare --net="/run/$1.net" --uts="/run/$1.uts" sh -c "hostname $1 && ip link set lo up"
}

mount -t tmpfs tmpfs /run
echo "127.0.0.1 localhost" >/run/hosts
mount --bind /run/hosts /etc/hosts
add_machine switch
"$self" on switch "ip link add switch type bridge && ip link set switch up"
for number in $(seq "$count"); do
    add_machine "node$number"
    echo "10.77.0.$number node$number" >>/run/hosts
    "$self" on switch "ip link add node$number type veth peer name eth0 netns /run/node$number.net &&
        ip link set node$number master switch up"
    "$self" on "node$number" "ip address add 10.77.0.$number/24 dev eth0 && ip link set eth0 up"
    # mpirun waits for a lost machine until TCP gives up: after 13 seconds with this, and otherwise a quarter of an hour.
    "$self" on "node$number" "echo 5 >/proc/sys/net/ipv4/tcp_retries2"
done

export OMPI_MCA_plm_rsh_agent="$self on" OMPI_MCA_btl=self,tcp
nsenter --net=/run/node1.net --uts=/run/node1.uts "$@"
