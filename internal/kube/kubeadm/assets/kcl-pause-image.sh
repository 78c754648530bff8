#!/bin/sh
# Writes containerd's setting for the pause image that a kubeadm names.
# The arguments are that kubeadm, and the directory that containerd imports from.
set -eu
kubeadm=$1
dir=$2

# Without a version, kubeadm would ask the internet for the newest one.
version=$("$kubeadm" version -o short)
if ! image=$("$kubeadm" config images list --kubernetes-version "$version" | grep '/pause:'); then
	echo "kubeadm $version names no pause image. Set components.pause.version in the cluster file." >&2
	exit 1
fi
mkdir -p "$dir"
printf 'version = 3\n\n[plugins."io.containerd.cri.v1.images".pinned_images]\nsandbox = "%s"\n' "$image" >"$dir/pause.toml"
