#!/bin/sh
# Makes the stand-in for Flatcar from the debian-12 image, with the files in the current directory.
# Usage: convert.sh IMAGE ROOT UNPACKED-PACKAGE...
set -eu
umask 022
staged=$PWD image=$1
cd "$2"
shift 2

copy_image "$image"

put() {
	mkdir -p "$(dirname "$1")"
	rm -f "$1"
	cat >"$1"
}

units=usr/lib/systemd/system

# want TARGET UNIT enables a unit as a vendor does, where `systemctl disable` cannot undo it.
want() {
	mkdir -p "$units/$1.wants"
	ln -sf "../$2" "$units/$1.wants/$2"
}

# Who it is.

put usr/lib/os-release <<'END'
NAME="Stand-in for Flatcar"
PRETTY_NAME="Stand-in for Flatcar, made of Debian 12"
ID=flatcar
ID_LIKE=coreos
END
printf '127.0.0.1\tlocalhost\n::1\t\tlocalhost\n' | put etc/hosts
ln -sf bash usr/bin/sh

chroot . sh -eu <<'END'
PATH=/usr/sbin:/usr/bin
groupadd --gid 233 docker
groupadd --gid 500 core
useradd --uid 500 --gid core --groups docker,systemd-journal --password '*' --shell /bin/bash --create-home core
install -d -m 700 -o core -g core /home/core/.ssh
END
put etc/sudoers.d/core <<'END'
Defaults secure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
core ALL=(ALL) NOPASSWD: ALL
END
chmod 440 etc/sudoers.d/core
echo 'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin' | put etc/profile.d/path.sh

# What it lacks: cloud-init, a package manager, Python and Perl.

rm -rf etc/cloud etc/apt etc/dpkg etc/debian_version etc/python3* etc/init.d etc/rc?.d \
	usr/bin/cloud-* usr/bin/apt* usr/bin/dpkg* usr/bin/python* usr/bin/perl* \
	usr/lib/cloud-init usr/lib/apt usr/lib/python3* var/lib/apt var/lib/dpkg \
	usr/lib/systemd/system-generators/cloud-init-generator
find etc/systemd "$units" -depth \( -name '*cloud-*' -o -name 'apt-*' -o -name 'dpkg-*' -o -name 'ssh*' -o -name 'rescue-ssh*' \) \
	-exec rm -rf {} +

# How it boots.

install -D -m 755 "$staged/init.sh" usr/lib/initrd/init
ln "$staged/ignition" usr/lib/initrd/
mkdir sysroot
# kube-proxy mounts this directory, which any OS with a kernel has.
mkdir -p usr/lib/modules
put boot/flatcar/first_boot </dev/null
# There is no SELinux here, and Debian's Ignition labels its files regardless.
ln -s ../../bin/true usr/lib/initrd/setfiles
printf 'SELINUX=disabled\nSELINUXTYPE=none\n' | put etc/selinux/config
# systemd applies presets, which is how Ignition enables units, only while there is no machine ID.
echo uninitialized | put etc/machine-id
rm usr/lib/systemd/system-preset/*
echo 'disable *' | put usr/lib/systemd/system-preset/99-default.preset

put usr/lib/systemd/networkd.conf.d/foreign-routes.conf <<'END'
[Network]
ManageForeignRoutes=no
ManageForeignRoutingPolicyRules=no
END
rm usr/sbin/update-ca-certificates
install -m 755 "$staged/update-ca-certificates.sh" usr/sbin/update-ca-certificates

# sshd is started for each connection.

put etc/ssh/sshd_config <<'END'
Include /etc/ssh/sshd_config.d/*.conf
AuthorizedKeysFile .ssh/authorized_keys .ssh/authorized_keys.d/ignition
PasswordAuthentication no
KbdInteractiveAuthentication no
UsePAM yes
PrintMotd no
Subsystem sftp internal-sftp
END
echo 'd /run/sshd 0755 root root' | put usr/lib/tmpfiles.d/sshd.conf
put $units/sshd.socket <<'END'
[Unit]
Description=SSH socket
Conflicts=sshd.service

[Socket]
ListenStream=22
Accept=yes
TriggerLimitBurst=0
END
put $units/sshd@.service <<'END'
[Unit]
Description=SSH connection
Wants=sshd-keygen.service
After=sshd-keygen.service

[Service]
ExecStart=-/usr/sbin/sshd -i -e
StandardInput=socket
StandardError=journal
END
put $units/sshd.service <<'END'
[Unit]
Description=SSH daemon, for those who turn the socket off
After=network.target sshd-keygen.service

[Service]
ExecStart=/usr/sbin/sshd -D -e
ExecReload=/bin/kill -HUP $MAINPID
KillMode=process

[Install]
WantedBy=multi-user.target
END
put $units/sshd-keygen.service <<'END'
[Unit]
Description=Make the SSH host keys that are missing

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/bin/ssh-keygen -A
END
want sockets.target sshd.socket
want multi-user.target sshd-keygen.service

# What it ships: iptables, nft and conntrack; containerd, which always runs; and Docker, which starts on demand.

add_packages "$@"
ln "$staged"/bin/* usr/bin/

put usr/share/containerd/config.toml <<'END'
version = 2

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
END
put $units/containerd.service <<'END'
[Unit]
Description=The system's containerd
After=network.target

[Service]
Type=notify
Environment=CONTAINERD_CONFIG=/usr/share/containerd/config.toml
ExecStart=/usr/bin/containerd --config ${CONTAINERD_CONFIG}
Restart=always
RestartSec=5
Delegate=yes
KillMode=process
TasksMax=infinity

[Install]
WantedBy=multi-user.target
END
put $units/docker.socket <<'END'
[Unit]
Description=The socket of the system's Docker
PartOf=docker.service

[Socket]
ListenStream=/run/docker.sock
SocketGroup=docker
SocketMode=0660

[Install]
WantedBy=sockets.target
END
put $units/docker.service <<'END'
[Unit]
Description=The system's Docker
Requires=containerd.service docker.socket
Wants=network-online.target
After=containerd.service docker.socket network-online.target

[Service]
Type=notify
ExecStart=/usr/bin/dockerd --host=fd:// --containerd=/run/containerd/containerd.sock $DOCKER_OPTS
Restart=on-failure
Delegate=yes
KillMode=process
TasksMax=infinity

[Install]
WantedBy=multi-user.target
END
want multi-user.target containerd.service
want sockets.target docker.socket
printf '[Unit]\nUpholds=containerd.service\n' | put $units/multi-user.target.d/10-containerd-service.conf
printf '[Unit]\nUpholds=docker.socket\n' | put $units/sockets.target.d/10-docker-socket.conf
