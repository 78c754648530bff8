#!/bin/sh
# Defragments this node's etcd member, if that frees enough space and the cluster can spare the member.
# Its values come from /etc/kcl/etcd-defrag.env. It calls itself with "locked" once it holds the lock.
set -eu

least_mib=100

skip() {
	echo "not defragmenting: $*"
	exit 0
}

# number NAME prints a field of the member's status.
number() {
	echo "$status" | sed -n "s/.*\"$1\":\([0-9]*\).*/\1/p"
}

require_gain() {
	status=$(etcdctl endpoint status --write-out json) || skip "this member does not answer"
	size_mib=$(($(number dbSize) / 1048576))
	used_mib=$(($(number dbSizeInUse) / 1048576))
	unused_mib=$((size_mib - used_mib))
	if [ "$unused_mib" -lt "$least_mib" ] || [ $((unused_mib * 3)) -lt "$size_mib" ]; then
		skip "only $unused_mib of $size_mib MiB are unused"
	fi
	# etcd writes a second copy of the data, and a full disk would stop it.
	free_mib=$(df -Pk "$KCL_DATA_DIR" | awk 'NR == 2 { printf "%d", $4 / 1024 }')
	[ "$free_mib" -ge $((used_mib + 512)) ] || skip "the disk has $free_mib MiB free, which is too little for a copy of $used_mib MiB"
}

require_health() {
	members=$(etcdctl member list) || skip "etcd does not list its members"
	# kcl keeps an odd number of members, except while it adds or removes one.
	if echo "$members" | grep -q unstarted || [ $(($(echo "$members" | wc -l) % 2)) = 0 ]; then
		skip "a member is joining or leaving"
	fi
	# This also fails while an alarm is raised.
	etcdctl endpoint health --cluster >/dev/null 2>&1 || skip "a member is down or has an alarm"
	# Each API server uses its own node's member, so this node's pauses too. A swarm has none.
	addresses=$(awk '$2 == "api.kcl.internal" { print $1 }' "$KCL_HOSTS")
	for address in $addresses; do
		curl --fail --silent --insecure --noproxy '*' --max-time 5 --output /dev/null "https://$address:6443/readyz" ||
			skip "the API server at $address is not ready"
	done
}

require_gain
require_health
if [ "${1:-}" = locked ]; then
	etcdctl defrag --command-timeout "$KCL_TIMEOUT"
	echo "defragmented a database of $size_mib MiB, of which $used_mib MiB were in use"
else
	exec etcdctl lock --ttl "$KCL_LOCK_SECONDS" "$KCL_LOCK" -- /bin/sh "$0" locked
fi
