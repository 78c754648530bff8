#!/bin/sh
# Waits until flannel's config is in etcd. flanneld would wait for ever, silently.
set -euf
# shellcheck source=flannel-env.sh
. "${0%/*}/flannel-env"

key=${FLANNEL_ETCD_PREFIX%/}/config
patience=${FLANNEL_CONFIG_TIMEOUT:-120}

# Ubuntu's AppArmor profile for curl lets it read files only in home and temporary directories. A full disk must not keep
# flanneld from starting, so curl is given the original of a file that cannot be copied.
copies=$(mktemp -d) || copies=
trap 'rm -rf "$copies"' EXIT
trap 'exit 1' TERM

# curl asks, so that a worker need not download etcd's archive for etcdctl. It speaks gRPC, because etcd's JSON gateway refuses
# a client certificate that names a user. This is a frame's header, and then a RangeRequest with only its first field, the key.
request() {
	length=$(($(printf %s "$key" | wc -c)))
	for byte in 0 0 0 $(((length + 3) / 256)) $(((length + 3) % 256)) 10 $((length % 128 + 128)) $((length / 128)); do
		printf '%b' "\\0$(printf %o "$byte")"
	done
	printf %s "$key"
}

# ask succeeds if an endpoint has answered, and sets $reply. Otherwise it sets $reason.
ask() {
	# A rotation may replace these files between two tries.
	for login in "cacert=$FLANNEL_ETCD_CAFILE" "cert=$FLANNEL_ETCD_CERTFILE" "key=$FLANNEL_ETCD_KEYFILE"; do
		option=${login%%=*} file=${login#*=}
		[ -n "$file" ] || continue
		[ -z "$copies" ] || ! cp "$file" "$copies/$option" 2>/dev/null || file=$copies/$option
		set -- "$@" "--$option" "$file"
	done
	for endpoint in $(echo "$FLANNEL_ETCD_ENDPOINTS" | tr , ' '); do
		[ "${endpoint#*://}" != "$endpoint" ] || endpoint=http${FLANNEL_ETCD_CAFILE:+s}://$endpoint
		protocol=--http2
		[ "${endpoint%%:*}" = https ] || protocol=--http2-prior-knowledge
		reply=$(request | curl --silent --show-error --fail --globoff --noproxy '*' --connect-timeout 3 --max-time 5 "$protocol" "$@" \
			--header 'Content-Type: application/grpc' --header 'TE: trailers' --data-binary @- --dump-header - \
			--url "${endpoint%/}/etcdserverpb.KV/Range" 2>&1 | LC_ALL=C tr -cd '\n -~')
		case $reply in *'grpc-status: 0'*) return 0 ;; esac
		reason=$(printf '%s\n' "$reply" | sed -n -e 's/^grpc-message: //p' -e 's/^curl: //p' | head -n 1)
		reason="$endpoint: ${reason:-the reply is not that of etcd}"
	done
	return 1
}

# Only control-plane nodes have a copy and etcdctl, and the copy is only of the key that kcl seeded.
put_back() {
	[ "${SEEDED_KEY:-}" = "$key" ] || return 1
	cert=${SEEDED_CERTFILE:-$FLANNEL_ETCD_CERTFILE} private=${SEEDED_KEYFILE:-$FLANNEL_ETCD_KEYFILE}
	# etcdctl refuses a flag that is empty.
	printf "create(\"%s\") = \"0\"\n\nput %s '%s'\n\n\n" "$key" "$key" "$SEEDED_CONFIG" |
		"${0%/*}/etcdctl" --endpoints="$FLANNEL_ETCD_ENDPOINTS" --dial-timeout=3s --command-timeout=5s \
			${FLANNEL_ETCD_CAFILE:+"--cacert=$FLANNEL_ETCD_CAFILE"} ${cert:+"--cert=$cert"} ${private:+"--key=$private"} txn >/dev/null || return 1
	echo "<4>$key was gone; put back this node's copy"
}

deadline=$(($(date +%s) + patience))
told=
while :; do
	if ask; then
		if printf '%s\n' "$reply" | grep -qF -- "$key"; then
			echo "$key is in etcd at $FLANNEL_ETCD_ENDPOINTS"
			exit 0
		fi
		reason="the key is absent"
		put_back || true
	fi
	if [ "$(date +%s)" -ge "$deadline" ]; then
		echo "<3>gave up after ${patience}s on $key at $FLANNEL_ETCD_ENDPOINTS: $reason" >&2
		exit 1
	fi
	[ "$reason" = "$told" ] || echo "waiting for $key at $FLANNEL_ETCD_ENDPOINTS: $reason"
	told=$reason
	sleep 1
done
