#!/bin/sh
# Prints the end of a static pod's log, across the restarts of its container.
# The arguments are the container's name, the number of lines or -1 for all, and "follow" or nothing.
set -eu
name=$1 lines=$2 follow=$3

# shellcheck disable=SC2012 # The kubelet chooses these names.
logs() { ls -tr /var/log/pods/kube-system_"$name"-*/"$name"/*.log 2>/dev/null | tail -n "$1"; }

# Following continues at the very line of the newest file at which this output ends.
files=$(logs +1)
newest=$(echo "$files" | tail -n 1)
count=$(wc -l <"${newest:-/dev/null}")
[ "$lines" -ge 0 ] || lines=+1
{
	echo "$files" | sed '$d' | xargs -r cat
	head -n "$count" "${newest:-/dev/null}"
} | tail -n "$lines"
[ -n "$follow" ] || exit 0

reader='' from=+$((count + 1))
trap '[ -z "$reader" ] || kill "$reader"' EXIT
trap exit PIPE HUP TERM
while :; do
	tail -n "$from" -F "${newest:-/dev/null}" 2>/dev/null &
	reader=$! from=+1
	# A restart begins a new file. The write fails once the connection is gone.
	while [ "$(logs 1)" = "$newest" ]; do
		sleep 1
		printf ' ' >&2
	done
	kill "$reader"
	newest=$(logs 1)
done
