#!/bin/sh
# Runs the suite in test/openstack against Debian's real OpenStack services.
# They share with it a network namespace that has no way out, so everything
# that must be downloaded is fetched here first.
#
# Usage: openstack.sh [ARGUMENTS OF go test]
#        openstack.sh shell    a shell beside the services, to run tests many times on one boot
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=nodes.sh
. scripts/nodes.sh

if ! can_boot_nodes; then
	echo "SKIPPED: the suite on real OpenStack services, which needs Linux and root." >&2
	[ -z "${CI:-}" ]
	exit
fi

prepare_for_nodes
scripts/need.sh iproute2 mount
make -s build
bin/kcl sandbox build
go mod download

export CGO_ENABLED=0
export KCL_TEST_BINARY="$PWD/bin/kcl"
export KCL_TEST_OPENSTACK="${XDG_CACHE_HOME:-$HOME/.cache}/kcl/openstack"
root=$(go run -trimpath -tags openstack ./test/openstack/mkroot "$KCL_TEST_OPENSTACK")

if [ "${1:-}" = shell ]; then
	set -- bash
else
	set -- go test -trimpath -tags openstack -count 1 -parallel 3 -timeout 60m -v ./test/openstack "$@"
fi

# However this script ends, the kernel ends unshare, and so init.sh, and so
# every process and mount in the namespaces.
setpriv --pdeathsig KILL unshare --net --pid --mount --uts --ipc --mount-proc --fork --kill-child \
	test/openstack/services/init.sh "$root" "$PWD/bin/openstack-logs" "$@"
