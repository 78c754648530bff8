#!/bin/sh
# Functions for the containers of the control plane's static pods, for the scripts that source this.

# running COMPONENT prints the IDs of its containers that run.
running() {
	for id in $(ctr -n k8s.io containers list -q "labels.\"io.kubernetes.container.name\"==$1,labels.\"io.kubernetes.pod.namespace\"==kube-system"); do
		ctr -n k8s.io tasks list | awk -v id="$id" '$1 == id && $3 == "RUNNING" { print id }'
	done
}

# within SECONDS COMMAND... tries until the command succeeds.
within() {
	end=$(($(date +%s) + $1))
	shift
	until "$@"; do
		[ "$(date +%s)" -lt "$end" ] || return 1
		sleep 1
	done
}

stopped() { ! running "$1" | grep -qx "$2"; }

runs() { [ -n "$(running "$1")" ]; }

# stop COMPONENT ends its container, which the kubelet starts again. Open watches would hold an API server for a minute.
stop() {
	for old in $(running "$1"); do
		ctr -n k8s.io tasks kill "$old" || true
		within 10 stopped "$1" "$old" || ctr -n k8s.io tasks kill --signal KILL "$old" || true
		within 30 stopped "$1" "$old" || fail "$1 does not stop"
	done
}

fail() {
	echo "<3>$*" >&2
	exit 1
}
