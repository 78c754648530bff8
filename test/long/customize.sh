#!/bin/sh
# Turns a freshly bootstrapped Debian into a cloud image for a virtual machine.
# Usage: customize.sh ROOT
set -eu
cd "$1"

put() {
	mkdir -p "$(dirname "$1")"
	rm -f "$1"
	cat >"$1"
}

rm -f etc/ssh/ssh_host_* var/lib/dbus/machine-id var/lib/systemd/random-seed
rm -f etc/apt/sources.list etc/apt/sources.list.d/* etc/dpkg/dpkg.cfg.d/99mmdebstrap
: >etc/machine-id
echo localhost | put etc/hostname
printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' | put etc/hosts
echo LANG=C.UTF-8 | put etc/default/locale
ln -sf ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf

put etc/fstab <<'END'
LABEL=root / ext4 rw,errors=remount-ro 0 1
LABEL=swap none swap sw 0 0
END

put etc/apt/sources.list.d/debian.sources <<END
Types: deb
URIs: https://deb.debian.org/debian
Suites: $(sed -n 's/^VERSION_CODENAME=//p' usr/lib/os-release)
Components: main
END

# With one datasource, cloud-init never asks for a metadata service.
put etc/cloud/cloud.cfg.d/01_image.cfg <<'END'
datasource_list: [ ConfigDrive ]
manage_etc_hosts: true
apt:
  preserve_sources_list: true
locale: C.UTF-8
END

chroot . systemctl --quiet enable systemd-networkd.service systemd-resolved.service
# Debian's archive is out of reach.
chroot . systemctl --quiet disable apt-daily.timer apt-daily-upgrade.timer
