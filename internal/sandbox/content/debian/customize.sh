#!/bin/sh
# Turns a freshly bootstrapped Debian into the debian-12 image.
# Usage: customize.sh ROOT
set -eu
cd "$1"

put() {
	mkdir -p "$(dirname "$1")"
	rm -f "$1"
	cat >"$1"
}

# What any cloud image does: forget the machine that built it.

rm -f etc/ssh/ssh_host_* var/lib/dbus/machine-id var/lib/systemd/random-seed
rm -f etc/apt/sources.list etc/apt/sources.list.d/* etc/dpkg/dpkg.cfg.d/99mmdebstrap
: >etc/machine-id
echo localhost | put etc/hostname
printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' | put etc/hosts
echo LANG=C.UTF-8 | put etc/default/locale
ln -sf ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf
mkdir -p var/log/journal

# No node can reach this source. It is here because a stock image has one, and
# whoever points apt at a mirror has to cope with that.
put etc/apt/sources.list.d/debian.sources <<'END'
Types: deb
URIs: https://deb.debian.org/debian
Suites: bookworm
Components: main
END

put etc/cloud/cloud.cfg.d/01_image.cfg <<'END'
datasource_list: [ ConfigDrive ]
manage_etc_hosts: true
apt:
  preserve_sources_list: true
locale: C.UTF-8
system_info:
  network:
    renderers: [ networkd ]
    activators: [ networkd ]
END

systemctl_in_image() {
	chroot . systemctl --quiet "$@"
}
systemctl_in_image enable systemd-networkd.service systemd-resolved.service

# What a container needs: it has no disk, no devices and no kernel of its own.

put etc/cloud/cloud.cfg.d/02_container.cfg <<'END'
growpart:
  mode: "off"
resize_rootfs: false
END

put etc/systemd/journald.conf.d/container.conf <<'END'
[Journal]
ReadKMsg=no
Audit=
END

# Waiting for a router advertisement would hold up every boot by 13 seconds.
for nic in eth0 eth1 eth2 eth3; do
	put "etc/systemd/network/10-cloud-init-$nic.network.d/container.conf" <<'END'
[Network]
IPv6AcceptRA=no
LinkLocalAddressing=no
END
done

# These would change the host's kernel, or take over the console.
systemctl_in_image mask \
	systemd-binfmt.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount \
	systemd-journald-audit.socket systemd-pstore.service systemd-random-seed.service \
	systemd-modules-load.service systemd-firstboot.service \
	sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
	sys-fs-fuse-connections.mount dev-hugepages.mount \
	console-getty.service getty@tty1.service getty-static.service \
	apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer
