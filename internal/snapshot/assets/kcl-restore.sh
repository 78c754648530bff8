#!/bin/sh
# The parts of a restore that happen on a node. Each may be repeated. A token names one restore.
set -eu
umask 077

bin=${0%/*}
data=/var/lib/etcd

fail() {
	echo "$*" >&2
	exit 1
}

# stage TOKEN prints how far this member has come.
stage() {
	if [ -e "$data/member/restored-$1" ]; then
		echo swapped
	elif [ -d "$data/restore-$1/member" ]; then
		echo prepared
	else
		echo none
	fi
}

# room BYTES clears what earlier runs left, and fails unless a snapshot and its member fit. A full disk would stop the etcd that runs.
room() {
	rm -rf "$data"/restore-*
	mkdir -p "$data"
	needed=$(($1 / 512 + 512 * 1024))
	free=$(df -Pk "$data" | awk 'NR == 2 { print $4 }')
	[ "$free" -ge "$needed" ] || fail "$data has $free KiB free, and a restore needs $needed; remove old snapshots from /var/lib/kcl/snapshots, or $data/replaced-*"
}

# prepare TOKEN NAME PEER_URL PEERS REVISION makes a member from the snapshot, beside the one that may still run.
prepare() {
	[ "$(stage "$1")" = none ] || return 0
	work=$data/restore-$1
	rm -rf "$work/new"
	# This also walks the whole database.
	found=$("$bin/etcdutl" snapshot status --write-out json "$work/etcd.db" | sed -n 's/.*"revision":\([0-9]*\).*/\1/p')
	[ -n "$found" ] || fail "etcdutl cannot read the snapshot; use another"
	bump=$(($5 - found))
	[ "$bump" -ge 1000000000 ] || bump=1000000000
	"$bin/etcdutl" snapshot restore "$work/etcd.db" --data-dir "$work/new" --name "$2" --initial-advertise-peer-urls "$3" \
		--initial-cluster "$4" --initial-cluster-token "$1" --bump-revision "$bump" --mark-compacted
	: >"$work/new/member/restored-$1"
	sync -f "$work"
	mv "$work/new/member" "$work/member"
	rm "$work/etcd.db"
}

# hold UNIT... stops units, and keeps them from starting, also after a reboot.
hold() {
	for unit; do
		install -d -m 755 "/etc/systemd/system/$unit.d"
		printf '[Unit]\n# kcl restore is under way. Run it again to finish it.\nConditionPathExists=!/\n' |
			install -m 644 /dev/stdin "/etc/systemd/system/$unit.d/kcl-restore.conf"
	done
	sync -f /etc/systemd/system
	systemctl daemon-reload
	systemctl stop "$@"
}

# release UNIT lets a unit start again. A marker file outlives the drop-in until systemd has forgotten that.
release() {
	drop_ins=/etc/systemd/system/$1.d
	[ ! -e "$drop_ins/kcl-restore.conf" ] || mv "$drop_ins/kcl-restore.conf" "$drop_ins/kcl-restore.released"
	systemctl daemon-reload
	rm -f "$drop_ins/kcl-restore.released"
}

# held UNIT prints whether release has anything left to do.
held() {
	set -- "/etc/systemd/system/$1.d"/kcl-restore.*
	if [ -e "$1" ]; then echo yes; else echo no; fi
}

# The API server and the controllers remember a future that will not have happened. The kubelet starts them again.
end_control_plane() {
	systemctl is-active --quiet containerd.service || return 0
	for name in kube-apiserver kube-controller-manager kube-scheduler; do
		for id in $("$bin/ctr" --namespace k8s.io containers list --quiet "labels.\"io.kubernetes.container.name\"==$name"); do
			# Most of them have ended long ago.
			"$bin/ctr" --namespace k8s.io tasks kill --signal SIGKILL "$id" 2>/dev/null || true
		done
	done
}

halt() {
	hold kubelet.service flanneld.service etcd.service
	end_control_plane
}

# swap TOKEN saves the data that is there, twice over, and puts the prepared member in its place.
swap() {
	[ "$(stage "$1")" != swapped ] || return 0
	[ "$(stage "$1")" = prepared ] || fail "no member has been prepared"
	halt
	if [ -e "$data/member" ]; then
		# The cluster is down by now, so a full disk or a broken database must not stop this. The directory itself is kept in any case.
		"$bin/kcl-snapshot" before-restore "$data/member/snap/db" || echo "<4>etcd's old data is only in $data/replaced-$1" >&2
		mv -T "$data/member" "$data/replaced-$1"
	fi
	mv -T "$data/restore-$1/member" "$data/member"
	sync -f "$data"
	rm -rf "$data/restore-$1"
}

"$@"
