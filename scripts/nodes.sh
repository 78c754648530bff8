#!/bin/sh
# Functions for the scripts that boot nodes, which source this file.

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

# cluster_tests BINARY PATTERN [FIRST]... prints a command for each test of the compiled end-to-end suite that matches the pattern.
# Each test is then a process of its own, and so has a network namespace of its own. The named tests come first.
cluster_tests() (
	binary=$1 matching=$("$1" -test.list "$2")
	shift 2
	[ -n "$matching" ] || { echo "$binary has no test that matches." >&2 && exit 1; }
	for name; do
		echo "$matching" | grep -qx "$name" || { echo "$binary has no test $name." >&2 && exit 1; }
	done
	# shellcheck disable=SC2086 # A list of names.
	for name in $(printf '%s\n' "$@" $matching | awk '!seen[$0]++'); do
		echo "cd test/e2e && ../../$binary -test.v -test.timeout 60m -test.run '^$name\$'"
	done
)
