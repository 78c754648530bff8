#!/bin/sh
# Runs the end-to-end tests that CI has no time for, and the suite that boots virtual
# machines under software emulation, two at a time. Each seals itself in a network namespace.
#
# Usage: long.sh [ARGUMENTS OF go test]    with arguments, the tests run one at a time
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=nodes.sh
. scripts/nodes.sh

# The last release. Its clusters have Kubernetes 1.34.3, and none of the security and reliability features.
released_commit=6748640c42c3bf14abaa1aa3a100df39aa6da351

build_last_release() (
	source=$(mktemp -d)
	trap 'rm -rf "$source"' EXIT
	git archive --output "$source/source.tar" $released_commit ||
		{ echo "Fetch the commit $released_commit, or name a build of it in KCL_TEST_RELEASED_BINARY." >&2 && exit 1; }
	tar -C "$source" -xf "$source/source.tar"
	go -C "$source" build -trimpath -o "$1" ./cmd/kcl
)

if ! can_boot_nodes || [ "$(uname -m)" != x86_64 ]; then
	echo "The suite of virtual machines needs Linux on amd64, and root." >&2
	exit 1
fi

prepare_for_nodes
scripts/need.sh curl genisoimage e2fsprogs mount openssh-client
make -s build
bin/kcl sandbox build
bin/kcl sandbox build --full --kubernetes 1.33.4 --kubernetes 1.34.3 --kubernetes 1.35 --kubernetes 1.36
export KCL_TEST_BINARY="$PWD/bin/kcl" CGO_ENABLED=0
if [ -z "${KCL_TEST_RELEASED_BINARY:-}" ]; then
	export KCL_TEST_RELEASED_BINARY="$PWD/bin/kcl-released"
	build_last_release "$KCL_TEST_RELEASED_BINARY"
fi
virtual_machines='go test -trimpath -tags long -count 1 -timeout 3h -v ./test/long'

if [ $# != 0 ]; then
	go test -trimpath -tags e2e,long -count 1 -timeout 8h -v ./test/e2e -run TestLong "$@"
	$virtual_machines "$@"
	exit
fi

go test -trimpath -tags e2e,long -c -o bin/e2e-long.test ./test/e2e
# The longest tests start first, so that both lanes end at about the same time. The very first has five control-plane
# nodes. It runs beside the virtual machines, because two cores cannot also serve another cluster with three.
all=$(cluster_tests bin/e2e-long.test '^TestLong' TestLongControlPlaneGrowsAndShrinks TestLongUpgrade TestLongSafeToOperate TestLongStopAndCARotation TestLongApplyAndWorkers \
	TestLongControlPlaneWithNoLoadBalancer TestLongKeepalivedAndRollingRestarts TestLongRestoreOfThreeControlPlaneNodes TestLongRotationOfThreeMembers)
# These hold a failover to the time that the manual promises, so no other cluster may run beside them.
alone=$(cluster_tests bin/e2e-long.test '^TestLongControlPlane(Behind|WithNoSharedAddress)')

status=0
echo "$all" | sed "1a $virtual_machines" | grep -vxF "$alone" | scripts/parallel.sh 2 || status=1
echo "$alone" | scripts/parallel.sh 1 || status=1
exit "$status"
