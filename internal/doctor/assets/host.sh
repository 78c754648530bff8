#!/bin/sh
# Prints facts about a node, one on each line. It changes nothing.
# Usage: host.sh ADDRESS DIRECTORY...
address=$1
shift

for dir; do
	[ ! -d "$dir" ] || stat -f -c 'disk %n %S %b %f %a %c %d' "$dir"
done
nic=$(ip -4 -o address show to "$address" | awk '{print $2; exit}')
[ -z "$nic" ] || echo "nic $nic $(cat "/sys/class/net/$nic/mtu")"
[ ! -e /sys/class/net/flannel.1 ] || echo "tunnel $(cat /sys/class/net/flannel.1/mtu)"
[ ! -e /run/flannel/subnet.env ] || sed -n 's/^FLANNEL_MTU=/pods /p' /run/flannel/subnet.env
[ ! -e /etc/sysconfig/flanneld ] || sed -n 's/^[[:space:]]*FLANNEL_ETCD/variable FLANNEL_ETCD/p' /etc/sysconfig/flanneld
