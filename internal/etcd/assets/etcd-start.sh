#!/bin/sh
# Usage: etcd-start ETCD MEMINFO
# Starts etcd with the settings that depend on its release and on the node's size.
# A variable that is set already, as by a drop-in of the user's, is kept.
set -eu
etcd=$1

# The quota is a quarter of the memory, but at most a tenth of the disk, which also holds snapshots.
# It stays between etcd's default and the largest size that etcd recommends.
quota_gib() {
	memory=$(awk '$1 == "MemTotal:" { printf "%d", $2 / 1048576 / 4 + 0.5 }' "$1")
	disk=$(df -Pk "$ETCD_DATA_DIR" | awk 'NR == 2 { printf "%d", $2 / 1048576 / 10 }')
	gib=$((memory < disk ? memory : disk))
	echo $((gib < 2 ? 2 : gib > 8 ? 8 : gib))
}
export ETCD_QUOTA_BACKEND_BYTES="${ETCD_QUOTA_BACKEND_BYTES:-$(($(quota_gib "$2") * 1073741824))}"

# etcd 3.5 knows only the experimental names, and 3.7 only the others. 3.6 refuses a setting that has both.
case $("$etcd" --version) in
"etcd Version: 3.5."*) prefix=ETCD_EXPERIMENTAL_ ;;
*) prefix=ETCD_ ;;
esac

# default NAME VALUE
default() {
	env | grep -qE "^ETCD_(EXPERIMENTAL_)?$1=" || export "$prefix$1=$2"
}
default WATCH_PROGRESS_NOTIFY_INTERVAL 5s
default CORRUPT_CHECK_TIME 6h

if [ "$prefix" = ETCD_EXPERIMENTAL_ ]; then
	default INITIAL_CORRUPT_CHECK true
else
	case ${ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK:+InitialCorruptCheck}${ETCD_FEATURE_GATES:-} in
	*InitialCorruptCheck*) ;;
	*) export ETCD_FEATURE_GATES="${ETCD_FEATURE_GATES:+$ETCD_FEATURE_GATES,}InitialCorruptCheck=true" ;;
	esac
fi

exec "$etcd"
