#!/bin/sh
# Runs at every boot. Its values come from /etc/kcl/host.env and host.sh.
set -eu
# shellcheck source=/dev/null
[ ! -e /etc/kcl/host.sh ] || . /etc/kcl/host.sh

# A hosts file is rewritten in place, because containers have it mounted. A pod
# on the host's network has a copy, from which kube-proxy learns the API's addresses.
ours=$(sed 's/$/ # kcl/' /etc/kcl/hosts)
for hosts in /etc/hosts /var/lib/kubelet/pods/*/etc-hosts; do
	if [ "$hosts" = /etc/hosts ] || grep -qs ' # kcl$' "$hosts"; then
		others=$(sed '/ # kcl$/d' "$hosts")
		printf '%s\n%s\n' "$others" "$ours" >"$hosts"
	fi
done

# The subnet hands out these DNS servers too, but a running node would learn of a change only with its next DHCP lease.
if [ -n "${KCL_DNS:-}" ] || [ -e /run/kcl-dns ]; then
	device=$(ip -o -4 route show default | awk '{ for (i = 1; i < NF; i++) if ($i == "dev") { print $(i + 1); exit } }')
	# shellcheck disable=SC2086 # A list of addresses.
	if [ -z "$device" ]; then
		: # The node is still booting, and its lease will have them.
	elif systemctl is-active -q NetworkManager; then
		nmcli device reapply "$device" && { [ -z "${KCL_DNS:-}" ] || nmcli device modify "$device" ipv4.ignore-auto-dns yes ipv4.dns "$KCL_DNS"; }
	elif systemctl is-active -q systemd-resolved; then
		resolvectl revert "$device" && { [ -z "${KCL_DNS:-}" ] || resolvectl dns "$device" $KCL_DNS; }
	fi || echo "<4>could not set the DNS servers of $device; they take effect at the next boot" >&2
	: >/run/kcl-dns
fi

# This OS's trust store takes one certificate from each file.
if [ -n "${KCL_CA_SPLIT_INTO:-}" ]; then
	rm -f "$KCL_CA_SPLIT_INTO"/kcl-*.pem
	find /etc/kcl -maxdepth 1 -name 'kcl-*.crt' -exec awk -v dir="$KCL_CA_SPLIT_INTO" '
		/-BEGIN CERTIFICATE-/ { file = dir "/kcl-" ++count ".pem" }
		file { print >file }
		/-END CERTIFICATE-/ { close(file); file = "" }' {} +
fi

# Debian's update-ca-certificates starts a thousand processes, which the first boot would wait for. Unless it has
# hooks to run, or one of kcl's CA certificates to replace, all that it does is this.
add_on_debian() {
	store=/etc/ssl/certs
	set -- /usr/local/share/ca-certificates/kcl-*.crt
	[ -f "$1" ] && [ -s $store/ca-certificates.crt ] || return 1
	[ -z "$(find $store /etc/ca-certificates/update.d -mindepth 1 \( -name 'kcl-*.pem' -o -path '*/update.d/*' \) 2>&1)" ] || return 1
	for file; do
		name=${file##*/}
		ln -s "$file" "$store/${name%.crt}.pem" && awk 1 "$file" >>$store/ca-certificates.crt || return 1
	done
	openssl rehash $store 2>/dev/null
}
if [ -n "$KCL_CA_UPDATE" ]; then
	add_on_debian || "$KCL_CA_UPDATE"
fi

grep -qw overlay /proc/filesystems || modprobe overlay
