#!/bin/sh
# Runs the shell commands on standard input, one on each line, in order and several at a time.
# It prints each command's output when that command ends, and at last each one's result and duration.
#
# Usage: parallel.sh HOW-MANY <COMMANDS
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

results=$(mktemp)
trap 'rm -f "$results"' EXIT
xargs --delimiter '\n' --no-run-if-empty --max-args 1 --max-procs "$1" "$0" --one "$results" && status=0 || status=1
cat "$results"
exit "$status"
