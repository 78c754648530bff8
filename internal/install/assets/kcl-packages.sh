#!/bin/sh
# Installs what the image lacks: iptables, which flannel and the portmap plugin
# run; an NTP client, if the cluster names time servers; br_netfilter; and
# keepalived, if the node is to run it. Its values come from /etc/kcl/host.env and host.sh.
# The arguments, if any, are further packages.
set -euf
# shellcheck source=/dev/null
. /etc/os-release
# shellcheck source=/dev/null
[ ! -e /etc/kcl/host.sh ] || . /etc/kcl/host.sh

has_bridge_filter() { sysctl -n net.bridge.bridge-nf-call-iptables >/dev/null 2>&1 || modprobe br_netfilter; }

by_apt() {
	options="-q -o DPkg::Lock::Timeout=300 -o DPkg::Use-Pty=0 -o Acquire::Retries=3 -o Acquire::Languages=none"
	if [ -n "$KCL_PACKAGE_MIRROR" ]; then
		# The mirror is the only source, and the image's own sources stay as they are.
		mkdir -p /var/lib/kcl/apt/lists/partial
		# Ubuntu's images hold updated libraries, which the packages of the release pocket may not accept.
		for pocket in '' -updates -security; do
			[ -n "$pocket" ] && [ "$ID" != ubuntu ] || printf 'deb %s %s main\n' "$KCL_PACKAGE_MIRROR" "$VERSION_CODENAME$pocket"
		done >/var/lib/kcl/apt/sources.list
		options="$options -o Dir::Etc::SourceList=/var/lib/kcl/apt/sources.list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=/var/lib/kcl/apt/lists"
	fi
	# A source that is broken need not be the one with the packages, so the install decides.
	# shellcheck disable=SC2086 # A list of options.
	apt-get $options update || true
	# shellcheck disable=SC2086 # A list of options.
	DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get $options install -y --no-install-recommends "$@"
}

# by_dnf gives the image's own repositories another address where needed. They keep their signing keys.
by_dnf() {
	if [ -n "$KCL_PACKAGE_MIRROR" ]; then
		dnf_from "$KCL_PACKAGE_MIRROR/${VERSION_ID%%.*}${KCL_RELEASE_SUFFIX:-}" "$@"
	else
		dnf install -q -y --setopt=install_weak_deps=False "$@"
	fi && return
	# Only the archive of the image's own minor release has the modules for its kernel, once a later release is out.
	case $* in
	*-"$(uname -r)"*) [ -n "${KCL_PACKAGE_VAULT:-}" ] && dnf_from "${KCL_PACKAGE_MIRROR:-$KCL_PACKAGE_VAULT}/$VERSION_ID" "$@" ;;
	*) false ;;
	esac
}

# dnf_from URL PACKAGE... installs from the release at that URL alone.
dnf_from() {
	url=$1
	shift
	set -- --repo=baseos --setopt=baseos.mirrorlist= --setopt=baseos.metalink= "--setopt=baseos.baseurl=$url/BaseOS/$(uname -m)/os/" "$@"
	[ -z "${KCL_KEEPALIVED_PACKAGE:-}" ] || set -- --repo=appstream --setopt=appstream.mirrorlist= --setopt=appstream.metalink= \
		"--setopt=appstream.baseurl=$url/AppStream/$(uname -m)/os/" "$@"
	dnf install -q -y --setopt=install_weak_deps=False "$@"
}

add() {
	if [ -z "$KCL_PACKAGE_MANAGER" ]; then
		echo "<3>this image lacks $*, and its system installs no packages; use the stock image" >&2
		return 1
	fi
	# The image's daily update may hold a lock that the manager does not wait for.
	for pause in 5 10 20 none; do
		! "by_$KCL_PACKAGE_MANAGER" "$@" || return 0
		[ "$pause" = none ] || sleep "$pause"
	done
	echo "<3>could not install $*; if the node has no way to its system's archive, set mirrors.packages" >&2
	case $* in *-"$(uname -r)") echo "<3>if the archive no longer has this kernel's modules, use a newer image" >&2 ;; esac
	return 1
}

command -v iptables >/dev/null || set -- "$@" "${KCL_IPTABLES_PACKAGE:-iptables}"
if [ -n "${KCL_NTP:-}" ] && [ ! -x /lib/systemd/systemd-timesyncd ] && ! command -v chronyd >/dev/null; then
	set -- "$@" "${KCL_NTP_PACKAGE:-chrony}"
fi
if [ -n "$KCL_MODULES_PACKAGE" ] && ! has_bridge_filter; then
	# Without a version it would bring a newer kernel, and the modules of that.
	set -- "$@" "$KCL_MODULES_PACKAGE-$(uname -r)"
fi
if [ -n "${KCL_KEEPALIVED_PACKAGE:-}" ] && ! command -v keepalived >/dev/null; then
	set -- "$@" "$KCL_KEEPALIVED_PACKAGE"
fi
[ $# = 0 ] || add "$@"

has_bridge_filter
sysctl -q -p /etc/sysctl.d/90-kcl.conf

# At the first boot, the client may have started before its servers were written down.
if [ -n "${KCL_NTP:-}" ]; then
	for client in systemd-timesyncd chronyd; do
		! systemctl is-enabled -q "$client" 2>/dev/null || systemctl restart --no-block "$client"
	done
fi
