#!/bin/sh
# What the sandbox's servers need of this machine, for the scripts that source this.

can_boot_nodes() {
	[ "$(uname -s)" = Linux ] && [ "$(id -u)" = 0 ]
}

prepare_for_nodes() {
	scripts/need.sh mmdebstrap debian-archive-keyring nftables
	if [ ! -d /proc/sys/net/bridge ]; then
		echo "Loading the kernel module br_netfilter, which flannel needs." >&2
		modprobe br_netfilter
	fi
}
