#!/bin/sh
# Renews kubeadm's certificates and kubeconfigs, and restarts what uses them.
# The timer gives no argument. kcl, which itself renews one node at a time, gives "now ROUND".
set -euf
PATH=/opt/kcl/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# shellcheck source=/dev/null
. /opt/kcl/bin/kcl-containers
config=/etc/kubernetes/kubeadm.yaml
pki=/etc/kubernetes/pki
# This is there from before the first file changes until the API is back.
unfinished=/var/lib/kcl/renewing-certs
last_round=/var/lib/kcl/certs-round
components="kube-apiserver kube-controller-manager kube-scheduler"
due_days=120
urgent_days=30

days_left() {
	seconds=$(kubeadm certs check-expiration --config "$config" -o 'jsonpath={.certificates[?(@.missing==false)].residualTime}') || return
	echo "$seconds" | awk '{ least = $1; for (i = 2; i <= NF; i++) if ($i + 0 < least + 0) least = $i; printf "%d\n", least / 86400 }'
}

api_ready() {
	curl --fail --silent --insecure --noproxy '*' --max-time 5 --output /dev/null "https://$1:6443/readyz"
}

# Once the CA has been rotated, the API server presents the cross-certificates after its own, and
# the kubeconfigs trust every CA in ca.crt. kubeadm's renewal keeps only one certificate in each.
keep_other_cas() {
	cat "$pki/ca-cross.crt" >>"$pki/apiserver.crt"
	for name in admin super-admin controller-manager scheduler; do
		[ ! -e "/etc/kubernetes/$name.conf" ] ||
			sed -i "s|^\( *certificate-authority-data:\).*|\1 $(base64 -w0 "$pki/ca.crt")|" "/etc/kubernetes/$name.conf"
	done
}

renew() {
	touch "$unfinished"
	sync "$unfinished"
	was_ready=yes
	api_ready 127.0.0.1 || was_ready=
	kubeadm certs renew all --config "$config"
	[ ! -e "$pki/ca-cross.crt" ] || keep_other_cas
	for component in $components; do
		stop "$component"
	done
	# After many crashes the kubelet would wait minutes before it starts them.
	[ -n "$was_ready" ] || systemctl restart --no-block kubelet.service
	within 300 api_ready 127.0.0.1 || fail "the API server is not ready 5 minutes after its restart; its log is in /var/log/pods"
	for component in $components; do
		within 120 runs "$component" || fail "$component does not start; its log is in /var/log/pods"
	done
	rm "$unfinished"
	echo "the control plane runs with new certificates"
}

# While one API server is down, the restart of another could leave none.
others_ready() {
	awk '$2 == "api.kcl.internal" { print $1 }' /etc/kcl/hosts | while read -r address; do
		api_ready "$address" || exit 1
	done
}

ask_etcd() {
	etcdctl --endpoints https://127.0.0.1:2379 --cacert "$pki/etcd/ca.crt" \
		--cert "$pki/apiserver-etcd-client.crt" --key "$pki/apiserver-etcd-client.key" "$@"
}

exclude_others_here() {
	exec 9>/run/kcl-renew-certs.lock
	flock 9
}

case ${1:-} in
now)
	exclude_others_here
	renew
	echo "$2" >"$last_round"
	;;
turn)
	exclude_others_here
	left=$(days_left)
	if [ -e "$unfinished" ] || [ "$left" -lt "$urgent_days" ]; then
		renew
	elif [ "$left" -ge "$due_days" ]; then
		echo "the certificates have been renewed meanwhile"
	elif api_ready 127.0.0.1 && ! others_ready; then
		echo "<4>another API server is down, so the renewal waits; $left days are left"
	else
		renew
	fi
	;;
*)
	left=$(days_left)
	if [ ! -e "$unfinished" ] && [ "$left" -ge "$due_days" ]; then
		echo "the certificates have $left days left"
	elif within 60 ask_etcd endpoint health; then
		# The lock lets only one control-plane node renew at a time.
		ask_etcd lock --ttl 60 /kcl/renew-certs -- "$0" turn
	else
		# Without etcd this API server serves nobody, so its restart costs nothing.
		"$0" turn
	fi
	;;
esac
