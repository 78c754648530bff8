#!/bin/sh
# flanneld does not read FLANNEL_ETCD_*, so they are passed on as flags.
set -euf
# shellcheck source=flannel-env.sh
. "${0%/*}/flannel-env"

# Without a certificate of its own, flanneld ignores --etcd-cafile and trusts the system's list.
if [ -n "$FLANNEL_ETCD_CAFILE" ] && [ -z "$FLANNEL_ETCD_CERTFILE" ]; then
	export SSL_CERT_FILE="$FLANNEL_ETCD_CAFILE"
fi

# shellcheck disable=SC2086 # FLANNEL_OPTIONS is a list of flags.
exec "${0%/*}/flanneld" \
	--etcd-endpoints="$FLANNEL_ETCD_ENDPOINTS" --etcd-prefix="$FLANNEL_ETCD_PREFIX" \
	--etcd-cafile="$FLANNEL_ETCD_CAFILE" --etcd-certfile="$FLANNEL_ETCD_CERTFILE" --etcd-keyfile="$FLANNEL_ETCD_KEYFILE" \
	${FLANNEL_OPTIONS:-}
