#!/bin/sh
# Runs at every boot. Its values come from /etc/kcl/host.env.
set -eu

# The hosts file is rewritten in place, because containers have it mounted.
others=$(sed '/ # kcl$/d' /etc/hosts)
ours=$(sed 's/$/ # kcl/' /etc/kcl/hosts)
printf '%s\n%s\n' "$others" "$ours" >/etc/hosts

if [ -n "$KCL_CA_UPDATE" ]; then
	"$KCL_CA_UPDATE"
fi

[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
grep -qw overlay /proc/filesystems || modprobe overlay
sysctl -q -p /etc/sysctl.d/90-kcl.conf
