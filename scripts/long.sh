#!/bin/sh
# Runs the suite that boots virtual machines under software emulation.
# It builds its disk image first, and then seals itself in a network namespace.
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
KCL_TEST_BINARY=$PWD/bin/kcl CGO_ENABLED=0 go test -trimpath -tags long -count 1 -timeout 3h -v ./test/long "$@"
