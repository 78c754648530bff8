#!/bin/sh
# Stores an encrypted snapshot, read from standard input, on a worker. It is the only command
# that the control plane's login may run, and it runs as a user with no privileges.
#
#   SSH_ORIGINAL_COMMAND='NAME BYTES' kcl-snapshot-store DIRECTORY KEEP
set -eu
umask 077
export LC_ALL=C

directory=$1
keep=$2
request=${SSH_ORIGINAL_COMMAND:-}

fail() {
	echo "$*" >&2
	exit 1
}

# keep_newest COUNT FILE... removes the older files. A glob is sorted, and the names start with their times.
keep_newest() {
	count=$1
	shift
	while [ $# -gt "$count" ]; do
		rm -f "$1"
		shift
	done
}

# The kubelet evicts pods when less than 15% of the disk is free. On a large disk, 8 GiB is enough of a reserve.
has_room() {
	df -Pk . | awk -v bytes="$size" 'NR == 2 { reserve = $2 * 0.15; if (reserve > 8388608) reserve = 8388608; exit ($4 - bytes / 1024 < reserve) }'
}

# make_room FILE... removes the oldest files until the new one fits, but never the newest.
make_room() {
	until has_room; do
		[ $# -gt 1 ] || fail "$directory has too little free space for $size bytes more"
		rm -f "$1"
		shift
	done
}

expr "x$request" : 'x[0-9]\{8\}T[0-9]\{6\}Z-[a-z0-9.-]\{1,80\} [1-9][0-9]\{0,11\}$' >/dev/null ||
	fail "this login can only store a snapshot"
name=${request% *}
size=${request#* }
kind=${name#*Z-}

cd "$directory"
exec 9>.lock
flock -w 600 9 || fail "another copy is still being stored"
trap 'rm -f .incoming' EXIT
rm -f .incoming

make_room ./*Z-timer.sealed
head -c "$size" >.incoming
[ "$(stat -c %s .incoming)" = "$size" ] || fail "the copy was cut short"
sync .incoming
mv -f .incoming "$name.sealed"
sync .

# retention.go has the same limits.
keep_newest "$keep" ./*Z-timer.sealed
keep_newest 1 ./*Z-checkpoint.sealed
[ "$kind" = timer ] || keep_newest 3 ./*Z-"$kind".sealed
keep_newest 6 ./*Z-before-*.sealed
echo "stored $name"
