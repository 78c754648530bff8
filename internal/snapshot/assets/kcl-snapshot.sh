#!/bin/sh
# Saves etcd's data in the snapshot directory. Its values come from /etc/kcl/snapshot.env.
#
#   kcl-snapshot timer                takes a snapshot, removes the timer's oldest, and makes its copies
#   kcl-snapshot checkpoint           takes one at the end of an operation, in place of the last such one
#   kcl-snapshot before-REASON        takes one that the timer does not remove
#   kcl-snapshot before-restore FILE  saves the database of a member that is stopped
set -eu
umask 077
# shellcheck source=/dev/null
. /etc/kcl/snapshot.env

kind=$1
stopped=${2:-}
bin=${0%/*}
work=$KCL_FOLDER/.work

fail() {
	echo "<3>$*" >&2
	exit 1
}

ask_etcd() {
	env -u https_proxy -u HTTPS_PROXY "$bin/etcdctl" --endpoints "$KCL_ENDPOINT" --cacert "$KCL_CA" --cert "$KCL_CERT" --key "$KCL_KEY" "$@"
}

# A full disk would stop etcd, which is worse than a missing snapshot.
need_room() {
	needed=$(($(stat -c %s "$1") / 512 + 512 * 1024))
	free=$(df -Pk "$KCL_FOLDER" | awk 'NR == 2 { print $4 }')
	[ "$free" -ge "$needed" ] || fail "$KCL_FOLDER has $free KiB free, and a snapshot needs $needed; remove old ones, or lower backup.keep"
}

# A snapshot is a database, and then that database's SHA-256.
from_running_member() {
	# Without a quorum the data is stale, and must not push good snapshots out.
	ask_etcd get health >/dev/null || fail "etcd has no quorum, so no snapshot is taken"
	ask_etcd --command-timeout 30m snapshot save "$work/etcd.db" >/dev/null 2>"$work/log" || fail "$(tail -n 1 "$work/log")"
	actual=$(head -c -32 "$work/etcd.db" | sha256sum | cut -d' ' -f1)
	[ "$actual" = "$(tail -c 32 "$work/etcd.db" | od -An -v -tx1 | tr -d ' \n')" ] || fail "the snapshot does not match its checksum"
}

from_stopped_member() {
	cp "$stopped" "$work/etcd.db"
	for byte in $(sha256sum <"$stopped" | cut -d' ' -f1 | sed 's/../& /g'); do
		printf %b "\\0$(printf %o "0x$byte")"
	done >>"$work/etcd.db"
}

# keep_newest COUNT removes the older ones of this kind. A glob is sorted, and so are the names' times.
keep_newest() {
	count=$1
	set -- "$KCL_FOLDER"/*Z-"$kind".tar.gz
	while [ $# -gt "$count" ]; do
		rm -f "$1" "${1%.tar.gz}.copied"
		shift
	done
}

# Copies rotate through a fixed set of names. So the node needs no right to delete,
# and the last ones stay for as long as no new one comes.
copy_to_object_storage() {
	slot=$((now / KCL_INTERVAL % KCL_COPIES))
	"$bin/age" --recipients-file /etc/kcl/snapshot-recipients --output "$work/copy" "$file"
	sum=$(md5sum <"$work/copy" | cut -d' ' -f1)
	# printf is built in, so the signature is never on a command line.
	printf 'url = "%s%s.age?%s"\n' "$KCL_COPY_PREFIX" "$slot" "$KCL_COPY_QUERY" |
		curl --config - --fail --silent --show-error --globoff --connect-timeout 10 --speed-limit 1024 --speed-time 60 \
			--retry 4 --retry-connrefused --header "ETag: $sum" --upload-file "$work/copy" --output /dev/null ||
		fail "could not copy the snapshot to object storage; kcl apply signs a new address for it"
	: >"${file%.tar.gz}.copied"
	echo "copied it to $KCL_COPY_PREFIX$slot.age"
}

# Anyone may list the directory, so that kcl status needs no sudo.
install -d -m 755 "$KCL_FOLDER"
exec 9>"$KCL_FOLDER/.lock"
flock -w 1800 9 || fail "another snapshot is still under way"
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT

now=$(date +%s)
kubernetes=$(sed -n 's/^ *image: .*kube-apiserver:v\([0-9][0-9.]*\).*/\1/p' /etc/kubernetes/manifests/kube-apiserver.yaml 2>/dev/null) || true
etcd=$("$bin/etcd" --version | sed -n 's/^etcd Version: \([0-9][0-9.]*\).*/\1/p')
if [ "$kind" = timer ]; then
	# shellcheck source=/dev/null
	. /etc/kcl/snapshot-timer.env
	# A lower backup.keep must make room, also for this one.
	keep_newest "$KCL_KEEP"
fi
need_room "${stopped:-$KCL_DATABASE}"
if [ -n "$stopped" ]; then from_stopped_member; else from_running_member; fi

printf %s "$KCL_LABEL" >"$work/kcl.json"
printf '{"clusterID":"%s","cluster":"%s","node":"%s","taken":"%s","kubernetes":"%s","etcd":"%s","settings":"%s"}\n' \
	"$KCL_CLUSTER_ID" "$KCL_CLUSTER" "$KCL_NODE" "$(date -u -d "@$now" +%Y-%m-%dT%H:%M:%SZ)" "$kubernetes" "$etcd" "$KCL_SETTINGS" >"$work/snapshot.json"
tar -czf "$work/archive" -C "$work" kcl.json snapshot.json etcd.db
rm "$work/etcd.db"
gzip -t <"$work/archive"
sync "$work/archive"

case $kind in
timer | checkpoint | before-restore) ;;
# With the version in the name, an upgrade that is run again cannot push out the snapshot from before it.
*) kind=$kind-v$kubernetes ;;
esac
file=$KCL_FOLDER/$(date -u -d "@$now" +%Y%m%dT%H%M%SZ)-$kind.tar.gz
mv "$work/archive" "$file"
sync "$KCL_FOLDER"
echo "saved $file"

case $kind in
before-restore) ;;
checkpoint) keep_newest 1 ;;
timer)
	keep_newest "$KCL_KEEP"
	# A worker that is down is no failure of the timer. kcl status reports copies that are overdue.
	[ ! -x "$bin/kcl-snapshot-send" ] || "$bin/kcl-snapshot-send" /etc/kcl/snapshot-copies "$file" || true
	[ -z "$KCL_COPY_PREFIX" ] || copy_to_object_storage
	;;
*) keep_newest 3 ;;
esac
