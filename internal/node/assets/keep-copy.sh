#!/bin/sh
# keep_copy FILE OLD NEW makes FILE the node's copy of the cluster's state, if that still has the version OLD.
keep_copy() {
	dir=${1%/*}
	chmod 700 "$dir"
	exec 9<"$dir"
	flock -w 5 9
	if [ "$(cat "$dir-version" 2>/dev/null || true)" != "$2" ]; then
		rm -f "$1"
		echo "another run has written the copy" >&2
		exit 1
	fi
	[ "$(describe "$1")" = "$(describe "$dir/copy.json")" ] || mv -fT "$1" "$dir/copy.json"
	[ "$2" = "$3" ] || put "$dir-version" 644 "$(echo "$3" | base64)"
	rm -f "$dir"/incoming-* "$dir"/.kcl-*
	sync "$dir"
}
