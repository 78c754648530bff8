#!/bin/sh
# Runs the suites that boot real nodes. Each seals itself in a network namespace,
# so everything that must be downloaded is fetched here first.
# Arguments are passed on to `go test`.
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
scripts/need.sh openssh-client shellcheck
make -s build
bin/kcl sandbox build
bin/kcl sandbox build --full
export KCL_TEST_BINARY="$PWD/bin/kcl" CGO_ENABLED=0
go_test() { go test -trimpath -tags e2e -count 1 -p 1 -timeout 70m -v "$@"; }

if [ $# != 0 ]; then
	go_test ./internal/sandbox ./internal/sandbox/machine/... ./test/... "$@"
	exit
fi

go_test ./internal/sandbox ./internal/sandbox/machine/... ./test/golden
go test -trimpath -tags e2e -c -o bin/e2e.test ./test/e2e
scripts/e2e-clusters.sh "$PWD/bin/e2e.test"
