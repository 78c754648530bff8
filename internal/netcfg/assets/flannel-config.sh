#!/bin/sh
# Waits until flannel's config is in etcd. flanneld would wait for ever, silently.
set -eu
# shellcheck source=flannel-env.sh
. "${0%/*}/flannel-env"

key=${FLANNEL_ETCD_PREFIX%/}/config
patience=${FLANNEL_CONFIG_TIMEOUT:-120}

# etcd CERT KEY ARGS...
etcd() {
	cert=$1 private=$2
	shift 2
	# etcdctl refuses a flag that is empty.
	"${0%/*}/etcdctl" --endpoints="$FLANNEL_ETCD_ENDPOINTS" --dial-timeout=3s --command-timeout=5s \
		${FLANNEL_ETCD_CAFILE:+"--cacert=$FLANNEL_ETCD_CAFILE"} ${cert:+"--cert=$cert"} ${private:+"--key=$private"} "$@"
}

# Only control-plane nodes have a copy, and only of the key that kcl seeded.
put_back() {
	[ "${SEEDED_KEY:-}" = "$key" ] || return 1
	printf "create(\"%s\") = \"0\"\n\nput %s '%s'\n\n\n" "$key" "$key" "$SEEDED_CONFIG" |
		etcd "${SEEDED_CERTFILE:-$FLANNEL_ETCD_CERTFILE}" "${SEEDED_KEYFILE:-$FLANNEL_ETCD_KEYFILE}" txn >/dev/null || return 1
	echo "<4>$key was gone; put back this node's copy"
}

deadline=$(($(date +%s) + patience))
told=
while :; do
	if found=$(etcd "$FLANNEL_ETCD_CERTFILE" "$FLANNEL_ETCD_KEYFILE" get --keys-only -- "$key" 2>&1); then
		if printf '%s\n' "$found" | grep -qxF -- "$key"; then
			echo "$key is in etcd at $FLANNEL_ETCD_ENDPOINTS"
			exit 0
		fi
		reason="the key is absent"
		put_back || true
	else
		reason=$(printf '%s\n' "$found" | tail -n 1)
	fi
	if [ "$(date +%s)" -ge "$deadline" ]; then
		echo "<3>gave up after ${patience}s on $key at $FLANNEL_ETCD_ENDPOINTS: $reason" >&2
		exit 1
	fi
	[ "$reason" = "$told" ] || echo "waiting for $key at $FLANNEL_ETCD_ENDPOINTS: $reason"
	told=$reason
	sleep 1
done
