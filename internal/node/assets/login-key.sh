#!/bin/sh
# Edits every file in which cloud-init or Ignition put kcl's key. kcl appends the call, and pipes it all to sh.
set -eu

# holding USER KEY lists the files that have the key. Flatcar builds the first from the directory at each boot.
holding() {
	home=$(getent passwd "$1" | cut -d: -f6)
	for file in "$home/.ssh/authorized_keys" "$home"/.ssh/authorized_keys.d/* /root/.ssh/authorized_keys; do
		if [ -f "$file" ] && grep -qF -- "$2" "$file"; then
			echo "$file"
		fi
	done
}

# rewrite FILE COMMAND... replaces a file, in one step, by what the command makes of it.
rewrite() {
	target=$1
	shift
	temp=$(mktemp "${target%/*}/.kcl-XXXXXX")
	cp -p "$target" "$temp"
	"$@" <"$target" >"$temp"
	sync "$temp"
	mv -fT "$temp" "$target"
	! command -v restorecon >/dev/null || restorecon "$target"
}

# add_key USER OLD NEW gives the new key a line like the old one's, with the same options.
add_key() {
	holding "$1" "$2" | while read -r file; do
		# shellcheck disable=SC2016 # The program is awk's.
		grep -qF -- "$3" "$file" || rewrite "$file" awk -v old="$2" -v new="$3" \
			'{ print } (at = index($0, old)) { print substr($0, 1, at - 1) new substr($0, at + length(old)) }'
	done
}

# remove_key USER OLD
remove_key() {
	holding "$1" "$2" | while read -r file; do
		# shellcheck disable=SC2016 # The program is awk's.
		rewrite "$file" awk -v old="$2" '!index($0, old)'
	done
}
