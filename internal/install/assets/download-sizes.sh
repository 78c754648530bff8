#!/bin/sh
# Prints a line for each download that kcl-download is receiving: the bytes so far, and the cgroups of its curl.
# The partial file's path does not name the component, but the cgroup has the name of its unit.
# A process or its file may be gone at any moment, so errors are ignored.
for process in /proc/[0-9]*; do
	if read -r program <"$process/comm" && [ "$program" = curl ]; then
		for argument in $(tr '\0' ' ' <"$process/cmdline"); do
			case $argument in
			*/kcl-download.*/partial) size=$(stat -c %s "$argument") && echo "$size $(tr '\n' ' ' <"$process/cgroup")" ;;
			esac
		done
	fi
done 2>/dev/null
true
