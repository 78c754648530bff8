#!/bin/sh
# Usage: etcd-start ETCD
# Starts etcd with the settings that depend on its release.
# A variable that is set already, as by a drop-in of the user's, is kept.
set -eu
etcd=$1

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
