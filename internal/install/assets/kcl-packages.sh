#!/bin/sh
# Installs iptables, which flannel and the portmap plugin run, and an NTP client
# if the cluster names time servers and the image has none.
set -eu

packages=
command -v iptables >/dev/null || packages=iptables
if [ -n "${KCL_NTP:-}" ] && [ ! -x /lib/systemd/systemd-timesyncd ] && ! command -v chronyd >/dev/null; then
	packages="$packages systemd-timesyncd"
fi
[ -n "$packages" ] || exit 0

set -- -q -o DPkg::Lock::Timeout=300 -o DPkg::Use-Pty=0 -o Acquire::Retries=3 -o Acquire::Languages=none
if [ -n "$KCL_PACKAGE_MIRROR" ]; then
	# The mirror is the only source, and the image's own sources stay as they are.
	# shellcheck source=/dev/null
	release=$(. /etc/os-release && echo "$VERSION_CODENAME")
	mkdir -p /var/lib/kcl/apt/lists/partial
	printf 'deb %s %s main\n' "$KCL_PACKAGE_MIRROR" "$release" >/var/lib/kcl/apt/sources.list
	set -- "$@" -o Dir::Etc::SourceList=/var/lib/kcl/apt/sources.list -o Dir::Etc::SourceParts=- \
		-o Dir::State::Lists=/var/lib/kcl/apt/lists
fi

# The image's daily update may hold the lists' lock, which apt does not wait for.
# A source that is broken need not be the one with the packages, so the install decides.
for pause in 5 10 20 none; do
	apt-get "$@" update || true
	# shellcheck disable=SC2086 # A list of package names.
	if DEBIAN_FRONTEND=noninteractive apt-get "$@" install -y --no-install-recommends $packages; then
		exit 0
	fi
	[ "$pause" = none ] || sleep "$pause"
done
exit 1
