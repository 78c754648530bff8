#!/bin/sh
# Makes sshd obey kcl's drop-in, or with "undo" removes it. Its values come from /etc/kcl/sshd.env.
# sshd_config is edited only if it has to be, and only with a version that sshd has accepted.
set -eu

include="Include $KCL_DROP_IN"
draft=$KCL_CONFIG.kcl-new
trap 'rm -f "$draft"' EXIT
cd "${KCL_CONFIG%/*}"

# Debian's sshd checks nothing without this directory, which is missing before its first start and during a restart.
ask_sshd() {
	mkdir -p "$KCL_RUN/sshd"
	sshd "$@" 2>/dev/null || { sleep 1 && mkdir -p "$KCL_RUN/sshd" && sshd "$@"; }
}

# keys_only CONFIG asks sshd what it would do for a login of kcl's.
keys_only() {
	settings=$(ask_sshd -T -f "$1" -C "user=$KCL_USER,host=localhost,addr=127.0.0.1") || return 1
	echo "$settings" | grep -qix 'pubkeyauthentication yes' &&
		! echo "$settings" | grep -qixE '(password|kbdinteractive|hostbased|gssapi)authentication yes'
}

# has_match FILE... finds a Match block, which could allow passwords for other users or addresses.
has_match() (
	for file; do
		if [ -f "$file" ] && [ "${file##*/}" != "${KCL_DROP_IN##*/}" ]; then
			# shellcheck disable=SC2046 # Include takes a list of patterns.
			if grep -qi '^[[:space:]]*Match[[:space:]=]' "$file" || has_match $(sed -n 's/^[[:space:]]*Include[[:space:]=]//Ip' "$file" | tr -d '"'); then
				exit 0
			fi
		fi
	done
	exit 1
)

# write_draft LINE... copies sshd_config, with those lines in place of kcl's earlier one.
write_draft() {
	cp -pL "$KCL_CONFIG" "$draft"
	{ [ $# = 0 ] || echo "$@"; grep -vxF "$include" "$KCL_CONFIG" || true; } >"$draft"
}

adopt_draft() {
	sync "$draft"
	mv -f "$draft" "$KCL_CONFIG"
	! command -v restorecon >/dev/null || restorecon "$KCL_CONFIG"
}

# An sshd that got its port from ssh.socket cannot bind it after a reload. Open sessions survive a restart too.
reload() {
	if systemctl is-active --quiet ssh.socket || ! systemctl try-reload-or-restart "$KCL_SSH_UNIT"; then
		systemctl try-restart "$KCL_SSH_UNIT"
	fi
}

if [ "${1:-}" = undo ]; then
	if grep -qxF "$include" "$KCL_CONFIG"; then
		write_draft
		adopt_draft
	fi
	rm -f "$KCL_DROP_IN"
	! ask_sshd -t -f "$KCL_CONFIG" || reload
	exit 0
fi

if ! keys_only "$KCL_CONFIG" || { has_match "$KCL_CONFIG" && [ "$(head -n 1 "$KCL_CONFIG")" != "$include" ]; }; then
	write_draft "$include"
	if ! keys_only "$draft"; then
		# The drop-in must not keep sshd from starting, as it does where the image demands a password too.
		if ! ask_sshd -t -f "$KCL_CONFIG"; then
			rm -f "$KCL_DROP_IN"
			if ask_sshd -t -f "$KCL_CONFIG"; then
				systemctl reset-failed "$KCL_SSH_UNIT" || true
				systemctl restart "$KCL_SSH_UNIT" || true # One that a socket starts may have no such unit.
			fi
		fi
		echo "<3>sshd -T does not confirm that only keys are accepted; correct $KCL_CONFIG, or set security.harden to false" >&2
		exit 1
	fi
	adopt_draft
	echo "$KCL_CONFIG now reads $KCL_DROP_IN first"
	reload
elif [ -z "$(find "$KCL_RUN/sshd.pid" -newer "$KCL_DROP_IN" 2>/dev/null)" ]; then
	reload
fi
echo "sshd accepts only keys"
