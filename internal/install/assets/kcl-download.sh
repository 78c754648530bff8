#!/bin/sh
# Installs one component. Its values come from /etc/kcl/components/NAME.env.
# With "ahead" after the name, it only fetches what a later run will install.
# KCL_PROGRAMS and KCL_SEARCH are lists of plain words, split on purpose.
set -euf

name=$1
record=$STATE_DIRECTORY/$name
ahead=$KCL_DEST/.$name.ahead
wanted="$KCL_URL $KCL_SHA256 $KCL_PROGRAMS"
failure_status=1

fail() {
	echo "$name: $*" >&2
	exit "$failure_status"
}

has_programs() {
	for program in $KCL_PROGRAMS; do
		[ -x "$1/$program" ] || return 1
	done
}

# link_programs FROM TO never replaces a real file, which would not be ours.
link_programs() {
	[ "$1" != "$2" ] || return 0
	mkdir -p "$2"
	for program in $KCL_PROGRAMS; do
		if [ -L "$2/$program" ] || [ ! -e "$2/$program" ]; then
			ln -sf "$1/$program" "$2/$program"
		fi
	done
}

# in_the_image leaves in $dir the directory where the image has the wanted version.
in_the_image() {
	for dir in $KCL_SEARCH; do
		probe=$dir/${KCL_PROGRAMS%% *}
		if has_programs "$dir" && [ "$(readlink "$probe")" != "$KCL_DEST/${probe##*/}" ] &&
			timeout 20 sh -c "\"\$0\" $KCL_VERSION_ARGS" "$probe" 2>&1 </dev/null |
			tr -c '0-9.' '\n' | grep -qxF "$KCL_VERSION"; then
			return 0
		fi
	done
	return 1
}

use_the_images() {
	for program in $KCL_PROGRAMS; do
		[ "$dir" = "$KCL_DEST" ] || ln -sf "$dir/$program" "$KCL_DEST/$program"
	done
	echo "using $KCL_VERSION from $dir"
	rm -f "$record.sha256"
}

# fetch URL FILE resumes a download that was cut. It tries for about two minutes, unless the error is permanent.
fetch() {
	# Ubuntu's AppArmor profile for curl lets it write only to home and temporary directories.
	partial=$scratch/partial
	rm -f "$partial"
	dns_failures=0
	for pause in 1 2 4 8 15 30 30 30 none; do
		if answers=$(curl --fail --silent --show-error --location --globoff --proto-redir =https \
			--connect-timeout 10 --speed-limit 1024 --speed-time 60 --continue-at - \
			--write-out '%{http_connect} %{http_code}' --output "$partial" --url "$1" 2>"$scratch/error"); then
			mv "$partial" "$2"
			return
		else
			outcome="$? $answers $(cat "$scratch/error")"
		fi
		cat "$scratch/error" >&2
		case $outcome in
		5\ * | 6\ * | *"Resolving timed out"*) dns_failures=$((dns_failures + 1)) ;;
		*) dns_failures=0 ;;
		esac
		[ "$dns_failures" -lt 5 ] ||
			fail "DNS does not resolve the host of ${https_proxy:+proxy.url, for }$1; if the name is right, set network.dns to DNS servers that the nodes can reach (with network.existing, set them on its subnet and reboot the servers), and run the same command again"
		case $outcome in
		[0-9]\ 407\ * | [0-9][0-9]\ 407\ * | 22\ ???\ 407\ *) fail "the proxy refused its login (407) for $1; check proxy.user and KCL_PROXY_PASSWORD" ;;
		# The server cannot resume.
		33\ * | 22\ ???\ 416\ *) rm -f "$partial" ;;
		22\ ???\ 408\ * | 22\ ???\ 429\ *) ;;
		# A wrong address, a refusal, a full disk, or a certificate that is not trusted.
		1\ * | 3\ * | 22\ ???\ 4??\ * | 56\ 4??\ * | 23\ * | 60\ *) break ;;
		esac
		[ "$pause" = none ] || sleep "$pause"
	done
	fail "could not download $1${https_proxy:+ through the proxy}"
}

# A checksum file holds a hash alone, or a hash and a name on each line.
published_hash() {
	fetch "$KCL_CHECKSUM_URL" "$work/sums"
	tr -d '\r' <"$work/sums" | awk -v file="$KCL_FILE" '
		{ listed = $2; sub(/^\*/, "", listed); sub(/.*\//, "", listed) }
		length($1) == 64 && (NF == 1 || listed == file) { print tolower($1); exit }'
}

# OpenSSL takes half the time that coreutils does.
hash_download() {
	actual=$({ openssl dgst -sha256 -r "$work/download" 2>/dev/null || sha256sum <"$work/download"; } | cut -d' ' -f1)
}

download() {
	expected=$KCL_SHA256
	if [ -z "$expected" ] && [ -n "$KCL_CHECKSUM_URL" ]; then
		expected=$(published_hash)
		[ -n "$expected" ] || fail "$KCL_CHECKSUM_URL has no checksum for $KCL_FILE"
	fi
	echo "downloading $KCL_URL"
	fetch "$KCL_URL" "$work/download"
	hash_download
	if [ -n "$expected" ] && [ "$actual" != "$expected" ]; then
		fail "wrong checksum: $KCL_URL has SHA-256 $actual, and $expected was expected"
	fi
}

unpack() {
	[ -n "${actual:-}" ] || hash_download
	mkdir "$work/files"
	case $KCL_FILE in
	*.tar.gz | *.tgz)
		# shellcheck disable=SC2086 # A list of names.
		tar -xzf "$work/download" --no-same-owner -C "$work/files" --no-anchored --no-recursion $KCL_PROGRAMS ||
			fail "could not unpack $KCL_PROGRAMS from $KCL_URL"
		;;
	*) mv "$work/download" "$work/files/$KCL_PROGRAMS" ;;
	esac
	for program in $KCL_PROGRAMS; do
		found=$(find "$work/files" -type f -name "$program" | head -n 1)
		[ -n "$found" ] || fail "$KCL_URL does not hold $program"
		chmod 755 "$found"
		# Preflight refuses an old release only if the image's name or properties tell it.
		if LC_ALL=C ldd "$found" 2>&1 | grep -q "GLIBC_.* not found"; then
			fail "$program needs a newer C library than $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release) has; use an image of a newer release"
		fi
		sync "$found"
		mv -f "$found" "$KCL_DEST/$program"
	done
	! command -v restorecon >/dev/null || restorecon -Ri "$KCL_DEST" || true
	echo "$actual" >"$record.sha256"
	echo "installed $KCL_VERSION, SHA-256 $actual"
}

if [ "$(cat "$record.source" 2>/dev/null)" = "$wanted" ] && has_programs "$KCL_DEST"; then
	if [ ! -L "$KCL_DEST/${KCL_PROGRAMS%% *}" ] || in_the_image; then
		exit 0
	fi
	# A node that cannot download the wanted version is better off with the image's than with none.
	echo "an update of the system has changed its $name, so $KCL_VERSION is downloaded"
	failure_status=0
fi
mkdir -p "$KCL_DEST"
work=$(mktemp -d "$KCL_DEST/.$name.XXXXXX")
scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/kcl-download.XXXXXX")
trap 'rm -rf "$work" "$scratch"' EXIT
if [ "${2:-}" = ahead ]; then
	in_the_image && exit 0
	download
	echo "$wanted" >"$work/source"
	sync "$work/download"
	rm -rf "$ahead"
	mv "$work" "$ahead"
	exit 0
elif in_the_image; then
	use_the_images
else
	if [ "$(cat "$ahead/source" 2>/dev/null)" != "$wanted" ] || ! mv "$ahead/download" "$work/download"; then
		download
	fi
	unpack
fi
rm -rf "$ahead"
[ -z "$KCL_LINK_DIR" ] || link_programs "$KCL_DEST" "$KCL_LINK_DIR"
echo "$wanted" >"$record.source"
