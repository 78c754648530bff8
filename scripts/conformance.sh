#!/bin/sh
# Runs upstream's conformance and NetworkPolicy tests on a default cluster, in a sandbox
# that has a network namespace of its own. docs/contributing/conformance.md describes FOCUS, KEEP and PROCS.
#
# Usage: conformance.sh [FLAG OF KCL CREATE]...
#        conformance.sh down              removes a cluster that was kept
#        conformance.sh exec COMMAND...   runs a command, such as kubectl, beside it
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=nodes.sh
. scripts/nodes.sh

can_boot_nodes || { echo "The conformance suite needs Linux and root." >&2 && exit 1; }

namespace=kcl-conformance
tools=$PWD/bin/conformance
reports=$tools/reports
# Servers' disks are overlays, which the checkout's file system may not carry.
home=/var/lib/kcl-conformance
export KCL_HOME="$home/state" KCL_SANDBOX_HOME="$home/sandbox" KUBECONFIG="$home/kubeconfig" PATH="$PWD/bin:$tools:$PATH"
export OS_CLOUD=sandbox OS_CLIENT_CONFIG_FILE="$KCL_SANDBOX_HOME/kcl-run/clouds.yaml"
unset OS_REGION_NAME KCL_CLUSTER

sealed() { nsenter --net="/run/netns/$namespace" "$@"; }

down() {
	if [ -e "/run/netns/$namespace" ]; then
		sealed kcl sandbox down
		ip netns delete "$namespace"
	else
		kcl sandbox down
	fi
	rm -rf "$home"
}

finish() {
	if [ -n "${KEEP:-}" ]; then
		echo "The cluster is kept for the next run. Remove it with: scripts/conformance.sh down"
	else
		down
	fi
}

up() {
	if [ -s "$KUBECONFIG" ] && sealed kubectl get --raw /readyz --request-timeout 30s >/dev/null; then
		echo "Using the cluster that an earlier run kept."
		return
	fi
	down
	mkdir -m 700 "$home"
	ip netns add "$namespace"
	ip -n "$namespace" link set lo up
	sealed kcl sandbox up --full --load "$tools/images.tar" >/dev/null
	printf 'name: conformance\nimage: debian-12\nflavor: m1.medium\n' >"$home/cluster.yaml"
	sealed kcl create --yes --plain -f "$home/cluster.yaml" "$@"
	(umask 077 && sealed kcl kubeconfig >"$KUBECONFIG")
}

# run_tests REPORT LABEL-FILTER PROCESSES. ginkgo runs the serial tests last, one at a time.
run_tests() {
	sealed ginkgo --procs "$3" --timeout 8h --no-color --silence-skips --output-dir "$reports" --json-report "$1.json" \
		--label-filter "$2" --focus "${FOCUS:-.}" --skip "$(conformance left-out)" \
		"$tools/e2e.test" -- --provider skeleton --kubeconfig "$KUBECONFIG" --kubectl-path "$tools/kubectl"
}

case ${1:-} in
down)
	down
	exit
	;;
exec) shift && exec nsenter --net="/run/netns/$namespace" "$@" ;;
esac

prepare_for_nodes
scripts/need.sh iproute2 util-linux
make -s build
kcl sandbox build --full
CGO_ENABLED=0 go build -trimpath -o "$tools/" ./test/conformance
conformance build "$tools"

trap finish EXIT
trap 'exit 130' INT TERM
up "$@"
rm -rf "$reports"
status=0
run_tests conformance Conformance "${PROCS:-4}" || status=1
# Each of these tests starts nine pods and probes every pair of them.
run_tests network-policy 'Feature: containsAny NetworkPolicy' 2 || status=1

printf '\nThe reports are in %s.\n' "$reports"
conformance count "$reports" || status=1
[ "$status" = 0 ]
