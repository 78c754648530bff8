#!/bin/sh
# Hands the subnet that flannel has leased to the bridge plugin.
set -eu
# shellcheck source=/dev/null
. /run/flannel/subnet.env

# flannel names the subnet by its first host, and host-local wants the network.
gateway=${FLANNEL_SUBNET%/*}
subnet=${gateway%.*}.$((${gateway##*.} - 1))/${FLANNEL_SUBNET#*/}

# After a lease was lost, the bridge would keep the old subnet's address.
if old=$(ip -4 -o address show dev cni0 2>/dev/null) && ! echo "$old" | grep -qF " $FLANNEL_SUBNET "; then
	ip link delete cni0
fi

# The new file starts in the same folder: containerd 1.6 misses one that is moved in.
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-flannel.new <<END
{
  "cniVersion": "1.0.0",
  "name": "flannel",
  "plugins": [
    {
      "type": "bridge",
      "bridge": "cni0",
      "isDefaultGateway": true,
      "hairpinMode": true,
      "ipMasq": false,
      "mtu": $FLANNEL_MTU,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": "$subnet"}]], "dataDir": "/run/cni/networks"}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
END
mv /etc/cni/net.d/10-flannel.new /etc/cni/net.d/10-flannel.conflist
