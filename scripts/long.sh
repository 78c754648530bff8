#!/bin/sh
# Runs the end-to-end tests that CI has no time for, and the suite that boots virtual
# machines under software emulation. Each seals itself in a network namespace.
# Arguments are passed on to `go test`.
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=nodes.sh
. scripts/nodes.sh

if ! can_boot_nodes || [ "$(uname -m)" != x86_64 ]; then
	echo "The suite of virtual machines needs Linux on amd64, and root." >&2
	exit 1
fi

prepare_for_nodes
scripts/need.sh genisoimage e2fsprogs mount openssh-client
make -s build
bin/kcl sandbox build
bin/kcl sandbox build --full --kubernetes 1.33.4 --kubernetes 1.34.3 --kubernetes 1.35 --kubernetes 1.36
export KCL_TEST_BINARY="$PWD/bin/kcl" CGO_ENABLED=0
go test -trimpath -tags e2e,long -count 1 -timeout 8h -v ./test/e2e -run TestLong "$@"
go test -trimpath -tags long -count 1 -timeout 3h -v ./test/long "$@"
