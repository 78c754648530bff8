#!/bin/sh
# Starts dockerd on flannel's subnet. Its values come from /etc/kcl/docker.env.
# Every setting is a flag, which leaves /etc/docker/daemon.json to the user.
set -euf
PATH=/opt/kcl/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

cp /var/lib/kcl/docker-bridge.env /run/docker-bridge.env
# shellcheck source=/dev/null
. /run/docker-bridge.env

# first TABLE CHAIN RULE...
first() {
	table=$1
	shift
	iptables -w -t "$table" -C "$@" 2>/dev/null || iptables -w -t "$table" -I "$@"
}

# From version 28 on, Docker drops what is routed to a container, in two tables.
# These rules come before its own, and let only flannel's addresses through.
iptables -w -N DOCKER-USER 2>/dev/null || true
first filter DOCKER-USER -s "$FLANNEL_NETWORK" -o docker0 -j ACCEPT
if iptables -w -t raw -S PREROUTING >/dev/null 2>&1; then
	first raw PREROUTING -s "$FLANNEL_NETWORK" -d "$FLANNEL_SUBNET" -j ACCEPT
fi

# Docker takes every network to carry 1500 bytes, and a cloud's often carry less.
nic=$(ip -4 -o address show to "$KCL_ADDRESS/32" | awk '{ print $2; exit }')
if [ -z "$nic" ]; then
	echo "<3>no interface has the node's address, $KCL_ADDRESS" >&2
	exit 1
fi
mtu=$(cat "/sys/class/net/$nic/mtu")
echo "$mtu" >/run/docker-nic-mtu
if dockerd --help | grep -q -e --default-network-opt; then
	set -- "--default-network-opt=bridge=com.docker.network.driver.mtu=$mtu" \
		"--default-network-opt=overlay=com.docker.network.driver.mtu=$mtu"
fi

# dockerd would prefer a system's own helpers, which may be of another version.
# flannel masquerades what leaves its network; Docker would also do it between nodes.
# shellcheck disable=SC2086 # KCL_DOCKER_OPTIONS is a list of flags.
exec dockerd --host=fd:// --containerd=/run/docker-containerd/containerd.sock \
	--userland-proxy-path=/opt/kcl/bin/docker-proxy --init-path=/opt/kcl/bin/docker-init \
	--bip="$FLANNEL_SUBNET" --mtu="$FLANNEL_MTU" --ip-masq=false "$@" $KCL_DOCKER_OPTIONS
