#!/bin/sh
# Fills the current folder with an image, and adds a Kubernetes node's programs.
# Usage: bake.sh IMAGE KUBERNETES PROGRAMS UNPACKED-PACKAGE...
set -eu
umask 022
image=$1 kubernetes=$2 programs=$3
shift 3

# /usr shares its files with the image, so none may be written to in place.
chmod 755 .
find "$image" -mindepth 1 -maxdepth 1 ! -name usr -exec cp -a -t . {} +
cp -al "$image/usr" .

ln "$kubernetes/kubeadm" "$kubernetes/kubelet" "$kubernetes/kubectl" \
	"$programs/etcd" "$programs/etcdctl" "$programs/flanneld" usr/local/bin/
for package; do
	tar -C "$package" -c . | tar -x --skip-old-files --keep-directory-symlink
done
for name in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
	ln -s xtables-nft-multi "usr/sbin/$name"
done
