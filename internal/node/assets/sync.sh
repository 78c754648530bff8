#!/bin/sh
# The functions of the file sync. kcl appends the calls, and pipes it all to sh.
set -eu
umask 022

# describe PATH prints a file's mode and hash, or "absent".
describe() {
	if [ -f "$1" ]; then
		echo "$(stat -L -c %a "$1") $(sha256sum <"$1" | cut -d' ' -f1)"
	else
		echo absent
	fi
}

# put PATH MODE BASE64 replaces a file in one step. printf is built in, so the
# content is never a program's argument.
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
	[ "$(systemctl show --property=LoadState --value "$1")" != loaded ] || systemctl try-restart --no-block "$1"
}
