#!/bin/sh
# Runs the suites that boot real nodes. Each seals itself in a network namespace,
# so everything that must be downloaded is fetched here first.
#
# Usage: e2e.sh [ARGUMENTS OF go test]
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=nodes.sh
. scripts/nodes.sh

if ! can_boot_nodes; then
	echo "SKIPPED: the end-to-end suite and the tests of the sandbox's servers, which need Linux and root." >&2
	[ -z "${CI:-}" ]
	exit
fi

prepare_for_nodes
scripts/need.sh e2fsprogs openssh-client shellcheck
make -s build
# TestOperations upgrades from this release.
bin/kcl sandbox build --kubernetes 1.33.4
bin/kcl sandbox build --full
export KCL_TEST_BINARY="$PWD/bin/kcl" CGO_ENABLED=0
go_test='go test -trimpath -tags e2e -count 1 -p 1 -timeout 70m -v'

if [ $# != 0 ]; then
	$go_test ./internal/sandbox ./internal/sandbox/machine/... ./test/... "$@"
	exit
fi

go test -trimpath -tags e2e -c -o bin/e2e.test ./test/e2e

# The longest tests start first, so that both lanes end at about the same time.
all=$(cluster_tests bin/e2e.test '^Test' TestThreeNodes TestOperations TestSharedCluster TestAgent TestSwarm TestOneNode \
	TestBehindABastion TestTerminal TestHostGWOnAnExternalEtcd)
# The first of these holds a failover to the time that the manual promises, so no other Kubernetes cluster may run beside it.
quiet=$(cluster_tests bin/e2e.test '^Test(ControlPlaneBehindOctavia|FlannelOnAnyEtcd|FullDisk|Mirror)$')

status=0
# Two busy clusters fill 2 cores. Beside a third, or beside the OpenStack services, their nodes miss deadlines.
echo "$all" | grep -vxF "$quiet" | scripts/parallel.sh 2 || status=1
printf '%s\n' "$quiet" "$go_test ./internal/sandbox ./internal/sandbox/machine/... ./test/golden" | scripts/parallel.sh 2 || status=1
exit "$status"
