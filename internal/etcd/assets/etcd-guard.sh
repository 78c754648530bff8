#!/bin/sh
# etcd would mistake a lost data directory for a new cluster, and Kubernetes would then
# stop every pod. So etcd starts with no data only when kcl allows it, which kcl does once.
set -eu

if [ ! -d "$ETCD_DATA_DIR/member/wal" ] && [ ! -e /var/lib/kcl/etcd-may-start-empty ]; then
	echo "$ETCD_DATA_DIR holds no data; refusing to start an empty etcd" >&2
	exit 1
fi
