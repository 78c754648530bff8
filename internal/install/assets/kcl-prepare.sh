#!/bin/sh
# Runs at every boot. Its values come from /etc/kcl/host.env.
set -eu

# The hosts file is rewritten in place, because containers have it mounted.
others=$(sed '/ # kcl$/d' /etc/hosts)
ours=$(sed 's/$/ # kcl/' /etc/kcl/hosts)
printf '%s\n%s\n' "$others" "$ours" >/etc/hosts

# This system's trust store takes one certificate from each file.
if [ -n "${KCL_CA_SPLIT_INTO:-}" ]; then
	rm -f "$KCL_CA_SPLIT_INTO"/kcl-*.pem
	find /etc/kcl -maxdepth 1 -name 'kcl-*.crt' -exec awk -v dir="$KCL_CA_SPLIT_INTO" '
		/-BEGIN CERTIFICATE-/ { file = dir "/kcl-" ++count ".pem" }
		file { print >file }
		/-END CERTIFICATE-/ { close(file); file = "" }' {} +
fi
if [ -n "$KCL_CA_UPDATE" ]; then
	"$KCL_CA_UPDATE"
fi

grep -qw overlay /proc/filesystems || modprobe overlay
