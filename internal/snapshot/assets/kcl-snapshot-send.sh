#!/bin/sh
# Encrypts a snapshot and sends it to the workers that hold copies. seal.go describes the format.
#
#   kcl-snapshot-send CONFIG_DIRECTORY SNAPSHOT_FILE
#
# It tries every worker, and fails if any of them did not store the copy.
set -eu
umask 077

config=$1
file=$2
name=${file##*/}
name=${name%.tar.gz}
sealed=${file%/*}/.sealed

[ -s "$config/known_hosts" ] || exit 0
exec 8>"$sealed.lock"
flock -w 1800 8
trap 'rm -f "$sealed" "$sealed.inner"' EXIT

# openssl takes an HMAC key only on its command line, where any user could read it.
# So the HMAC is computed from its two padded keys, as RFC 2104 defines it.
openssl enc -aes-256-ctr -pbkdf2 -iter 10000 -md sha256 -pass "file:$config/password" -in "$file" -out "$sealed"
echo "$name" | cat "$config/hmac-inner" - "$sealed" | openssl dgst -sha256 -binary >"$sealed.inner"
cat "$config/hmac-outer" "$sealed.inner" | openssl dgst -sha256 -binary >>"$sealed"
size=$(stat -c %s "$sealed")

status=0
while read -r address _ _ worker; do
	# A worker is not trusted, so its time is limited and its output is cut short.
	reply=$(timeout 20m ssh -F /dev/null -T -i "$config/login-key" -o IdentitiesOnly=yes -o BatchMode=yes \
		-o StrictHostKeyChecking=yes -o UserKnownHostsFile="$config/known_hosts" -o GlobalKnownHostsFile=/dev/null \
		-o ConnectTimeout=10 -o ServerAliveInterval=10 -o LogLevel=ERROR \
		"kcl-snapshots@$address" "$name $size" <"$sealed" 2>&1 | head -c 4096 | tail -n 1)
	if [ "$reply" = "stored $name" ]; then
		echo "copied it to $worker"
	else
		echo "<4>could not copy the snapshot to $worker: ${reply:-it did not answer in time}" >&2
		status=1
	fi
done <"$config/known_hosts"
exit $status
