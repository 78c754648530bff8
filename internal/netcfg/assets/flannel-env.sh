#!/bin/sh
# Checks the values of /etc/sysconfig/flanneld, for the scripts that source it.
# Status 78 tells systemd that a restart cannot help.

if [ -z "${FLANNEL_ETCD_ENDPOINTS:-}" ] && [ -n "${FLANNEL_ETCD:-}" ]; then
	echo "<4>FLANNEL_ETCD is an old name; call it FLANNEL_ETCD_ENDPOINTS" >&2
	FLANNEL_ETCD_ENDPOINTS=$FLANNEL_ETCD
fi
if [ -z "${FLANNEL_ETCD_PREFIX:-}" ] && [ -n "${FLANNEL_ETCD_KEY:-}" ]; then
	echo "<4>FLANNEL_ETCD_KEY is an old name; call it FLANNEL_ETCD_PREFIX" >&2
	FLANNEL_ETCD_PREFIX=$FLANNEL_ETCD_KEY
fi

require() {
	case $2 in
	*[![:space:]]*) ;;
	*)
		echo "<3>$1 is empty; set it in /etc/sysconfig/flanneld" >&2
		exit 78
		;;
	esac
}
require FLANNEL_ETCD_ENDPOINTS "${FLANNEL_ETCD_ENDPOINTS:-}"
require FLANNEL_ETCD_PREFIX "${FLANNEL_ETCD_PREFIX:-}"

# An external etcd may need none of these.
: "${FLANNEL_ETCD_CAFILE:=}" "${FLANNEL_ETCD_CERTFILE:=}" "${FLANNEL_ETCD_KEYFILE:=}"
