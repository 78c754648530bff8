#!/bin/sh
# Fills the current directory with an image, and adds a Kubernetes node's binaries.
# Usage: bake.sh IMAGE KUBERNETES BINARIES UNPACKED-PACKAGE...
set -eu
umask 022
image=$1 kubernetes=$2 binaries=$3
shift 3

copy_image "$image"
ln "$kubernetes/kubeadm" "$kubernetes/kubelet" "$kubernetes/kubectl" \
	"$binaries/etcd" "$binaries/etcdctl" "$binaries/flanneld" usr/local/bin/
add_packages "$@"
