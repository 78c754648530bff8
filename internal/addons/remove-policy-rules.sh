#!/bin/sh
# Removes the chains of kube-router's policy controller, with each iptables command that is given as an argument.
# It rewrites no other rule, since kube-proxy and flannel change theirs meanwhile.
set -eu

chains='KUBE-(ROUTER|POD-FW|NWPLCY)-[A-Z0-9]+'
for tool; do
	rules=$("$tool-save" -t filter)
	{
		echo '*filter'
		# Declaring a chain empties it, after which only the built-in chains still jump to any of these.
		printf '%s\n' "$rules" | sed -nE "s/^:($chains) .*/:\1 - [0:0]/p"
		printf '%s\n' "$rules" | sed -nE "s/^-A ((INPUT|FORWARD|OUTPUT) .*-j $chains)\$/-D \1/p"
		printf '%s\n' "$rules" | sed -nE "s/^:($chains) .*/-X \1/p"
		echo COMMIT
	} | "$tool-restore" --wait --noflush
done

# Without the rules these sets match nothing. On a node that lacks the ipset command, they go at the next boot.
if command -v ipset >/dev/null; then
	ipset list -name | grep -E '^KUBE-(SRC|DST)-' | while read -r name; do
		ipset destroy "$name" || true
	done
fi
