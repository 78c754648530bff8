#!/bin/sh
# Hands the subnet that flannel has leased to the bridge plugin.
set -eu
# shellcheck source=/dev/null
. /run/flannel/subnet.env

# flannel names the subnet by its first host, and host-local wants the network.
gateway=${FLANNEL_SUBNET%/*}
subnet=${gateway%.*}.$((${gateway##*.} - 1))/${FLANNEL_SUBNET#*/}

# The new file starts in the same directory: containerd 1.6 misses one that is moved in.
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

# After a lease was lost, the bridge would keep the old subnet's address.
if old=$(ip -4 -o address show dev cni0 2>/dev/null) && ! echo "$old" | grep -qF " $FLANNEL_SUBNET "; then
	ip link delete cni0
fi

# number ADDRESS prints an IPv4 address as one number.
number() {
	IFS=. read -r a b c d <<END
$1
END
	echo $((a << 24 | b << 16 | c << 8 | d))
}

# Pods with an address from an old subnet are cut off, and kubelet cannot tell.
# Once a pod's sandbox has ended, kubelet makes a new one, with a new address.
host_bits=$((32 - ${subnet#*/}))
for file in /run/cni/networks/flannel/*.*.*.*; do
	# host-local keeps a file for each address, which starts with the sandbox's ID.
	sandbox=$(head -n 1 "$file" 2>/dev/null | tr -d '\r')
	if [ -z "$sandbox" ] || [ $(($(number "${file##*/}") >> host_bits)) = $(($(number "$gateway") >> host_bits)) ]; then
		continue
	fi
	# If containerd does not answer, this fails, and flanneld's next start tries again.
	running=$("${0%/*}/ctr" --namespace k8s.io tasks list --quiet)
	if echo "$running" | grep -qxF "$sandbox"; then
		echo "<4>restarting the pod at ${file##*/}: this node's subnet is now $subnet"
		"${0%/*}/ctr" --namespace k8s.io tasks kill --signal SIGKILL "$sandbox" || true
	fi
done
