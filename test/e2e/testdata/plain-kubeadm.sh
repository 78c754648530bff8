#!/bin/sh
# What one would write by hand, as user-data, for an image that has the binaries. It is the
# benchmark's yardstick and no example: etcd has no TLS, and the token is there for all to read.
# Its values are ADDRESS, CONTROL_PLANE, TOKEN, VERSION, REGISTRY, REGISTRY_CA, COREDNS and PAUSE.
set -eu
export HOME=/root
first=${CONTROL_PLANE%% *} key=$(echo "$TOKEN" | sha256sum | cut -c1-64)
members='' endpoints='' before='' ahead='' role=worker
for member in $CONTROL_PLANE; do
	members=$members,$member=http://$member:2380 endpoints=$endpoints,http://$member:2379
	[ "$member" != "$ADDRESS" ] || role=control-plane ahead=$before
	before=$member
done
export ETCDCTL_ENDPOINTS="${endpoints#,}"

put() {
	mkdir -p "${1%/*}"
	cat >"$1"
}

# unit NAME TYPE COMMAND...
unit() {
	name=$1 type=$2
	shift 2
	put "/etc/systemd/system/$name.service" <<END
[Service]
Type=$type
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=$*
Restart=always
RestartSec=2
Delegate=yes
KillMode=process
TimeoutStartSec=300
END
}

sysctl -q net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
echo "$REGISTRY_CA" | put /etc/containerd/mirror.crt
put /etc/containerd/certs.d/registry.k8s.io/hosts.toml <<END
server = "$REGISTRY"
[host."$REGISTRY"]
ca = "/etc/containerd/mirror.crt"
END
put /etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:$PAUSE"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni.bin_dir = "/usr/lib/cni"
registry.config_path = "/etc/containerd/certs.d"
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
END
unit containerd notify /usr/bin/containerd
unit etcd notify /usr/local/bin/etcd --name "$ADDRESS" --data-dir /var/lib/etcd --initial-cluster "${members#,}" \
	--listen-client-urls "http://$ADDRESS:2379" --advertise-client-urls "http://$ADDRESS:2379" \
	--listen-peer-urls "http://$ADDRESS:2380" --initial-advertise-peer-urls "http://$ADDRESS:2380"
unit flanneld notify /usr/local/bin/flanneld --etcd-endpoints="$ETCDCTL_ENDPOINTS" --iface=eth0 --ip-masq
unit kubelet simple /usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
	--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf "\$KUBELET_KUBEADM_ARGS"
systemctl daemon-reload
systemctl start containerd
[ $role = worker ] || systemctl start etcd
[ "$ADDRESS" != "$first" ] || etcdctl put /coreos.com/network/config '{"Network": "10.100.0.0/16", "Backend": {"Type": "vxlan"}}'
# flanneld exits while etcd does not answer, and would then wait to be restarted.
until etcdctl --dial-timeout 500ms --command-timeout 500ms get /coreos.com/network/config 2>/dev/null | grep -q .; do sleep 0.1; done
until systemctl start flanneld; do sleep 0.1; done

# shellcheck source=/dev/null
. /run/flannel/subnet.env
put /etc/cni/net.d/10-flannel.conflist <<END
{"cniVersion": "1.0.0", "name": "flannel", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "mtu": $FLANNEL_MTU,
   "ipam": {"type": "host-local", "subnet": "${FLANNEL_SUBNET%.*}.0/24"}}]}
END

if [ "$ADDRESS" = "$first" ]; then
	put /etc/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: "$TOKEN"}]
certificateKey: "$key"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$VERSION
controlPlaneEndpoint: $first:6443
etcd: {external: {endpoints: ["http://$first:2379"]}}
dns: {imageTag: v$COREDNS}
networking: {podSubnet: 10.100.0.0/16}
controllerManager: {extraArgs: [{name: allocate-node-cidrs, value: "false"}]}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%, nodefs.inodesFree: 0%}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
END
	kubeadm init --config /etc/kubeadm.yaml --upload-certs
elif [ $role = control-plane ]; then
	etcdctl watch --rev 1 "/joined/$ahead" -- sh -c "kill \$PPID" >/dev/null || true
	kubeadm join "$first:6443" --token "$TOKEN" --discovery-token-unsafe-skip-ca-verification --control-plane --certificate-key "$key"
else
	kubeadm join "$first:6443" --token "$TOKEN" --discovery-token-unsafe-skip-ca-verification
fi
[ $role = worker ] || etcdctl put "/joined/$ADDRESS" yes
