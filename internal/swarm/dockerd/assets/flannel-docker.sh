#!/bin/sh
# Hands the subnet that flannel has leased to Docker. The copy is on the disk, so
# that a node that boots while etcd is away still starts its containers.
set -eu
# shellcheck source=/dev/null
. /run/flannel/subnet.env

saved=/var/lib/kcl/docker-bridge.env
wanted="FLANNEL_NETWORK=$FLANNEL_NETWORK FLANNEL_SUBNET=$FLANNEL_SUBNET FLANNEL_MTU=$FLANNEL_MTU"
echo "$wanted" >"$saved.new"
sync "$saved.new"
mv "$saved.new" "$saved"

# dockerd-start notes what it started with. Only a restart moves docker0.
if in_use=$(cat /run/docker-bridge.env 2>/dev/null) && [ "$in_use" != "$wanted" ]; then
	echo "<4>flannel now gives this node $FLANNEL_SUBNET, with MTU $FLANNEL_MTU; restarting Docker and its containers"
	systemctl try-restart --no-block docker.service
fi
