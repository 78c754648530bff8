#!/bin/sh
# The functions of the file sync and of users' units. kcl appends the calls, and pipes it all to sh.
set -eu
umask 022

# describe PATH... prints a line for each file: its mode and hash, or "absent".
# It starts the same few processes for any number of files, and exits with 75 if a file is removed meanwhile.
describe() {
	kinds=''
	for path; do
		shift
		if [ -f "$path" ]; then
			kinds="$kinds file"
			set -- "$@" "$path"
		else
			kinds="$kinds absent"
		fi
	done
	if [ $# != 0 ]; then
		modes=$(stat -L -c %a -- "$@") && hashes=$(sha256sum -- "$@") || exit 75
	fi
	newline='
'
	for kind in $kinds; do
		if [ "$kind" = file ]; then
			# A backslash starts the line of a name that had to be escaped.
			hashes=${hashes#\\}
			kind="${modes%%"$newline"*} ${hashes%% *}"
			modes=${modes#*"$newline"} hashes=${hashes#*"$newline"}
		fi
		echo "$kind"
	done
}

# put PATH MODE BASE64 replaces a file in one step. printf is built in, so the
# content is never on a command line.
put() {
	mkdir -p "${1%/*}/"
	temp=$(mktemp "${1%/*}/.kcl-XXXXXX")
	printf %s "$3" | base64 -d >"$temp"
	adopt "$1" "$2" "$temp"
}

# adopt PATH MODE TEMP moves a whole file into place, with its SELinux label.
adopt() {
	chmod "$2" "$3"
	sync "$3"
	mv -fT "$3" "$1"
	! command -v restorecon >/dev/null || restorecon "$1"
}

# restart UNIT restarts a unit that runs. One that the node lacks is no error.
restart() {
	[ "$(systemctl show --property=LoadState --value -- "$1")" != loaded ] || systemctl try-restart --no-block -- "$1"
}

# reload UNIT spares the units that require this one, which a restart would take along.
reload() {
	systemctl try-reload-or-restart --no-block -- "$1"
}

# end_commands clears away users' commands that an earlier run left failed or running.
end_commands() {
	systemctl list-units --plain --no-legend --state=activating 'kcl-command-*' | while read -r unit _; do
		systemctl stop "$unit"
	done
	systemctl reset-failed 'kcl-command-*'
	rm -rf /opt/kcl/commands
}

# turn_on UNIT enables a unit, which systemd must be able to load.
turn_on() {
	if [ "$(systemctl show --property=LoadState --value -- "$1")" != loaded ]; then
		systemctl show --property=LoadError --value -- "$1" >&2
		journalctl --quiet --no-pager --output=cat --lines=5 --unit="$1" >&2
		return 1
	fi
	systemctl enable -q -- "$1"
}

# turn_off UNIT disables and stops a unit. One that the node lacks is no error.
turn_off() {
	case $1 in
	*@.*) systemctl disable -q -- "$1" ;;
	*) [ "$(systemctl show --property=LoadState --value -- "$1")" != loaded ] || systemctl disable -q --now -- "$1" ;;
	esac
}

# start_together UNIT... starts units through a target, so that their order among themselves holds.
start_together() {
	printf '[Unit]\nDescription=The units of the cluster file\nDefaultDependencies=no\nWants=%s\n' "$*" >/run/systemd/system/kcl-units.target
	systemctl daemon-reload
	systemctl start --no-block kcl-units.target
}

# retry UNIT starts a failed unit, and gives it a moment in which to fail again.
retry() {
	systemctl reset-failed -- "$1" 2>/dev/null || true
	systemctl restart --no-block -- "$1"
	sleep 2
}
