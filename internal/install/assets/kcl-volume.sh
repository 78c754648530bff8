#!/bin/sh
# Usage: kcl-volume attach|update|remove NAME
# Links a data volume to /dev/kcl/NAME, and mounts it if it has a mount point. Each may be repeated.
# A node attaches its volumes when it boots, and kcl updates one whose settings have changed.
set -eu
action=$1 name=$2
settings=/etc/kcl/volumes/$name.env
unit=kcl-volume-$name.service
link=/dev/kcl/$name

fail() {
	echo "<3>volume $name: $*" >&2
	exit 1
}

# await SECONDS WHAT COMMAND... tries until the command succeeds.
await() {
	seconds=$1 what=$2
	shift 2
	for _ in $(seq "$seconds"); do
		! "$@" || return 0
		sleep 1
	done
	fail "gave up after $seconds seconds of waiting for $what"
}

# A virtio disk has the first 20 characters of its volume's ID as its serial number, and VMware's has them all, without dashes.
find_device() {
	for path in /dev/disk/by-id/*"$(printf %.20s "$KCL_VOLUME_ID")"* /dev/disk/by-id/wwn-0x"$(echo "$KCL_VOLUME_ID" | tr -d -)"; do
		case $path in *-part[0-9]*) continue ;; esac
		[ ! -b "$path" ] || { device=$(readlink -f "$path") && return 0; }
	done
	return 1
}

# A SCSI disk shows a new size only when it is scanned again.
has_size() {
	rescan=/sys/class/block/${device##*/}/device/rescan
	[ ! -w "$rescan" ] || echo 1 >"$rescan"
	[ "$(blockdev --getsize64 "$device")" -ge $((KCL_VOLUME_GB << 30)) ]
}

# Only a disk that shows no signature at all, and that this node has never mounted, is formatted.
format_if_blank() {
	status=0
	blkid -p "$device" >/dev/null || status=$?
	if [ "$status" = 2 ] && [ ! -e "$mounted" ]; then
		command -v mkfs.xfs >/dev/null || flock /run/kcl-volume.lock "${0%/*}/kcl-packages" xfsprogs
		mkfs.xfs -q -K "$device"
	fi
	[ "$(blkid -p -o value -s USAGE "$device")" = filesystem ] ||
		fail "$device holds something other than a file system, or has lost the one that it had; kcl does not format it"
}

is_mounted_at() {
	[ "$(mountpoint -d "$1" 2>/dev/null)" = "$(mountpoint -x "$device")" ]
}

unmount() {
	[ ! -s "$mounted" ] || ! find_device || ! is_mounted_at "$(cat "$mounted")" || umount "$(cat "$mounted")" || fail "stop the pods and processes that use $(cat "$mounted")"
}

mount_and_grow() {
	if ! is_mounted_at "$KCL_MOUNT" && [ -n "$(ls -A "$KCL_MOUNT" 2>/dev/null)" ]; then
		# After a move that was refused, the node boots with the volume where it was.
		if [ "$action" = update ] || [ ! -s "$mounted" ] || [ "$(cat "$mounted")" = "$KCL_MOUNT" ]; then
			fail "$KCL_MOUNT holds files, which the volume would hide; move them away"
		fi
		KCL_MOUNT=$(cat "$mounted")
	fi
	[ ! -s "$mounted" ] || [ "$(cat "$mounted")" = "$KCL_MOUNT" ] || unmount
	if ! is_mounted_at "$KCL_MOUNT"; then
		mkdir -p "$KCL_MOUNT" "${mounted%/*}"
		format_if_blank
		mount "$device" "$KCL_MOUNT"
	fi
	echo "$KCL_MOUNT" >"$mounted"
	sync "$mounted"
	case $(blkid -p -o value -s TYPE "$device") in
	xfs) xfs_growfs -d "$KCL_MOUNT" >/dev/null ;;
	ext[34]) resize2fs "$device" ;;
	esac
}

await 1200 "kcl to send $settings" test -e "$settings"
# shellcheck source=/dev/null
. "$settings"
# This file holds the place where the node last mounted the volume.
mounted=/var/lib/kcl/volumes/$KCL_VOLUME_ID

case $action in
attach | update)
	await 300 "the disk of $KCL_VOLUME_ID" find_device
	await 120 "$device to have $KCL_VOLUME_GB GB; a reboot makes the node see its new size" has_size
	mkdir -p "${link%/*}"
	ln -sfn "$device" "$link"
	[ -z "$KCL_MOUNT" ] || mount_and_grow
	for dependent in $KCL_DEPENDENTS; do
		[ -e "/etc/systemd/system/$dependent.requires/$unit" ] || systemctl -q add-requires "$dependent" "$unit"
	done
	;;
remove)
	unmount
	if [ -e "/etc/systemd/system/$unit" ]; then
		# The unit is disabled first, or its stop would take along the units that require it.
		systemctl disable -q "$unit"
		systemctl stop "$unit"
		systemctl reset-failed "$unit" 2>/dev/null || true
	fi
	rm -f "/etc/systemd/system/$unit" "$link" "$mounted" "$settings"
	systemctl daemon-reload
	;;
esac
