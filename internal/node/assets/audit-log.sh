#!/bin/sh
# Prints the end of the API server's audit log, and reaches into its rotated files where that is needed.
# The arguments are the log's path, the number of lines or -1 for all, the Unix time before which no line is needed, and "follow" or nothing.
set -eu
log=$1 lines=$2 since=$3 follow=$4

present=$(wc -l <"$log")
missing=$((lines - present))
# A rotated file has its time between the log's name and extension.
case ${log##*/} in
*.*) stem=${log%.*} extension=.${log##*.} ;;
*) stem=$log extension= ;;
esac

set --
for file in "$stem"-[0-9]*T*"$extension" "$stem"-[0-9]*T*"$extension".gz; do
	# While a file is being compressed, it exists in both forms.
	if [ -e "$file" ] && { [ "$file" = "${file%.gz}" ] || [ ! -e "${file%.gz}" ]; } && [ "$(stat -c %Y "$file")" -ge "$since" ]; then
		set -- "$@" "$file"
	fi
done

# needed prints the rotated files that hold the missing lines, oldest first.
needed() {
	left=$missing
	printf '%s\n' "$@" | LC_ALL=C sort -r | while IFS= read -r file; do
		printf '%s\n' "$file"
		[ "$lines" -ge 0 ] || continue
		left=$((left - $(gzip -dcf "$file" | wc -l)))
		[ "$left" -gt 0 ] || break
	done | LC_ALL=C sort
}

unpack() { while IFS= read -r file; do gzip -dcf "$file"; done; }

if [ $# -gt 0 ] && [ "$lines" -lt 0 ]; then
	needed "$@" | unpack
elif [ $# -gt 0 ] && [ "$missing" -gt 0 ]; then
	needed "$@" | unpack | tail -n "$missing"
fi

first=1
if [ "$lines" -ge 0 ] && [ "$missing" -lt 0 ]; then
	first=$((1 - missing))
fi
exec tail -n "+$first" ${follow:+-F} "$log"
