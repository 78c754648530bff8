#!/bin/sh
# etcd would take a lost data folder for a new cluster, and Kubernetes would then
# stop every pod. So it starts empty only on kcl's word, which is given once.
set -eu

if [ ! -d "$ETCD_DATA_DIR/member/wal" ] && [ ! -e /var/lib/kcl/etcd-may-start-empty ]; then
	echo "$ETCD_DATA_DIR holds no data; refusing to start an empty etcd" >&2
	exit 1
fi
