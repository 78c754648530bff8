#!/bin/sh
# Installs the named Debian packages that are missing, and says so first.
set -eu

if ! command -v dpkg-query >/dev/null; then
	echo "This is not a Debian system, so nothing is installed for you. The next step needs: $*" >&2
	exit 0
fi

missing=
for package; do
	dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
	echo "These Debian packages are missing. Install them with: sudo apt-get install$missing" >&2
	exit 1
fi

echo "Installing these Debian packages:$missing" >&2
export DEBIAN_FRONTEND=noninteractive
# One broken source of someone else's should not stop this; the install says if it matters.
apt-get -qq update || true
# shellcheck disable=SC2086 # A list of package names.
apt-get -qq -o DPkg::Lock::Timeout=300 -o DPkg::Use-Pty=0 install -y --no-install-recommends $missing >/dev/null
