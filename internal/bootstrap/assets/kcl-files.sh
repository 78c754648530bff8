#!/bin/sh
# Runs at every boot. Its values come from /var/lib/kcl/files.env.
set -eu
umask 022

status=0
while IFS= read -r path; do
	kept=$KCL_KEPT$path
	# At the first boot, a file that comes over SSH is not here yet.
	if [ -f "$kept" ]; then
		install -D -T -m "$(stat -c %a "$kept")" "$kept" "$path" || status=1
	fi
done <"$KCL_LIST"

if [ -n "$KCL_CA_UPDATE" ]; then
	sh -c "$KCL_CA_UPDATE" || status=1
fi
exit "$status"
