#!/bin/sh
# Runs the shell commands on standard input, one on each line, in order and several at a time.
# It prints each command's output when that command ends, and at last each one's result and duration.
#
# Usage: parallel.sh LEAST MOST <COMMANDS
#
# LEAST commands always run. Up to MOST do if those leave the processors idle, so that a slow machine is not overloaded.
set -eu

if [ "$1" = --one ]; then
	results=$2 command=$3 start=$(date +%s)
	echo "=== START $command"
	output=$(sh -c "$command" 2>&1) && result=ok || result=FAIL
	printf '%s\n' "$output"
	printf '%-4s %5ss  %s\n' "$result" $(($(date +%s) - start)) "$command" >>"$results"
	[ "$result" = ok ]
	exit
fi

least=$1 most=$2 started=0 results=$(mktemp)
trap 'rm -f "$results"' EXIT

# idle_ticks prints the processors' idle time, in hundredths of a second.
idle_ticks() { awk '$1 == "cpu" { print $5 + $6 }' /proc/stat; }
running() { echo $((started - $(wc -l <"$results"))); }

# await_room returns when a command has ended, or when 0.6 of a processor has been idle for 20 seconds.
await_room() {
	while :; do
		before=$(idle_ticks)
		for _ in $(seq 20); do
			[ "$(running)" -ge "$least" ] || return 0
			sleep 1
		done
		[ "$(running)" -ge "$most" ] || [ $(($(idle_ticks) - before)) -lt $((20 * 60)) ] || return 0
	done
}

while read -r command; do
	await_room
	printf '%s\n' "$command"
	started=$((started + 1))
done | xargs --delimiter '\n' --no-run-if-empty --max-args 1 --max-procs "$most" "$0" --one "$results" && status=0 || status=1
cat "$results"
exit "$status"
