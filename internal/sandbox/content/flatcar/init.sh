#!/bin/sh
# Does the work of Flatcar's initrd, as the server's first process, and then becomes systemd.
# Usage: init HOSTNAME USER-DATA-FILE
set -eu
flag=/boot/flatcar/first_boot

# provision runs in a mount namespace that ends with it.
provision() {
	mount --rbind / /sysroot
	# The booted system's /run does not exist yet. What Ignition puts there goes to the disk, to be mounted over.
	umount /sysroot/run
	mount -t tmpfs tmpfs /run
	# The kernel's command line is the host's, and could name a config.
	mount --bind /dev/null /proc/cmdline

	# Flatcar takes the name from Nova's metadata service, which adds its default domain.
	echo "$1.novalocal" >/sysroot/etc/hostname

	export IGNITION_CONFIG_FILE="$2"
	if [ ! -s "$2" ]; then
		IGNITION_CONFIG_FILE=/run/empty.ign
		echo '{"ignition": {"version": "3.3.0"}}' >"$IGNITION_CONFIG_FILE"
	fi
	# The openstack platform would want a block device or a metadata service.
	ignition --platform=file --stage=fetch-offline --root=/sysroot --log-to-stdout
	if [ -e /run/ignition/neednet ]; then
		echo "The config names a remote resource, and the stand-in's initrd has no network."
		exit 1
	fi
	ignition --platform=file --stage=files --root=/sysroot --log-to-stdout
}

if [ $$ != 1 ]; then
	provision "$@"
	exit
fi

PATH=/usr/lib/initrd:/usr/sbin:/usr/bin
mount --bind -o ro /usr /usr
if [ -e "$flag" ]; then
	if ! env PATH="$PATH" unshare --mount "$0" "$@" </dev/null; then
		echo "Ignition has failed, so this machine does not boot. Its log is above. The next try is in 5 minutes."
		sleep 300
		exec reboot --force --force --no-sync
	fi
	rm "$flag"
fi
exec /lib/systemd/systemd
