#!/bin/bash
# The first process of the suite's namespaces: boots the services, then runs a command.
# All that they write but their logs is kept in memory.
# Usage: init.sh ROOT LOG-DIR COMMAND...
set -euo pipefail

if [ $$ != 1 ]; then
	echo "init.sh needs namespaces of its own; run scripts/openstack.sh" >&2
	exit 2
fi
# A first process gets only the signals that it handles.
trap 'exit 130' INT TERM

image=$1 logs=$2
shift 2
memory=$KCL_TEST_OPENSTACK/memory
root=$memory/root

hostname localhost
ip link set lo up

rm -rf "$logs"
mkdir -p "$logs" "$memory"
mount -t tmpfs -o mode=755 tmpfs "$memory"
mkdir "$memory"/{lower,upper,work,root,tmp}
mount --bind "$image" "$memory/lower"
# Relative paths spare us the commas and colons that overlay options cannot hold.
(cd "$memory" && mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root)
cp -r "$(dirname "$0")" "$root/services"
mkdir "$root"/{state,logs}
mount -t proc proc "$root/proc"
mount --bind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/dev/shm"
mount -t tmpfs tmpfs "$root/state"
mount --bind "$logs" "$root/logs"

echo "Booting the OpenStack services. Their logs are in $logs." >&2
# A session of their own keeps the terminal's signals from the services. They all share it, because
# Linux divides the CPU among sessions, and one for each daemon would starve the tests and their nodes.
setsid --wait env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin:/opt/usr/bin HOME=/state LANG=C.UTF-8 \
	"$(command -v chroot)" "$root" /services/boot.sh </dev/null >&2 &
wait $!

TMPDIR=$memory/tmp KCL_TEST_OPENSTACK_BOOTED=1 "$@"
