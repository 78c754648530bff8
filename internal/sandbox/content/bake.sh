#!/bin/sh
# Fills the current folder with an image, and adds a Kubernetes node's programs.
# Usage: bake.sh IMAGE KUBERNETES PROGRAMS UNPACKED-PACKAGE...
set -eu
umask 022
image=$1 kubernetes=$2 programs=$3
shift 3

copy_image "$image"
ln "$kubernetes/kubeadm" "$kubernetes/kubelet" "$kubernetes/kubectl" \
	"$programs/etcd" "$programs/etcdctl" "$programs/flanneld" usr/local/bin/
add_packages "$@"
