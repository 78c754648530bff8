#!/bin/sh
# Runs at every boot, on the operating systems of the Red Hat family.
set -eu

# kubeadm's pods read the host's files, which the stock policy does not foresee.
if [ "$(getenforce 2>/dev/null)" = Enforcing ]; then
	setenforce 0
	# Units that start sooner at the next boot must not meet another policy.
	sed -i --follow-symlinks s/^SELINUX=enforcing/SELINUX=permissive/ /etc/selinux/config
	echo "<4>SELinux is now permissive"
fi

# It would drop the pods' traffic. Security groups filter in its place.
if systemctl is-enabled -q firewalld 2>/dev/null || systemctl is-active -q firewalld; then
	systemctl disable --now firewalld
	echo "<4>firewalld is now off"
fi

# It may have started before it was told to leave the pods' devices alone.
! systemctl is-active -q NetworkManager || systemctl reload NetworkManager
