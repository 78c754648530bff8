#!/bin/sh
# Runs the benchmarks of docs/performance.md: those that are named, or all.
#
# Usage: bench.sh [startup|screens|ssh|scale|surge|agent|boot|upgrade|openstack]...
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=nodes.sh
. scripts/nodes.sh

terraform_version=1.15.5
provider_version=v3.4.0

bench() {
	go test -trimpath -run '^$' -benchtime 1x -timeout 60m "$@"
}

need_root() {
	can_boot_nodes || { echo "The benchmark '$1' needs Linux and root." >&2 && exit 1; }
}

install_terraform() {
	prefix=$PWD/.tools/terraform-$terraform_version
	export KCL_TEST_TERRAFORM="$prefix/bin"
	if [ ! -x "$prefix/bin/terraform" ]; then
		command -v micromamba >/dev/null || { echo "Put Terraform in $prefix/bin, or micromamba on PATH, which then fetches it." >&2 && exit 1; }
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "terraform=$terraform_version"
	fi
	[ -x "$prefix/bin/terraform-provider-openstack" ] ||
		GOBIN=$prefix/bin go install -trimpath "github.com/terraform-provider-openstack/terraform-provider-openstack/v3@$provider_version"
}

[ $# != 0 ] || set -- startup screens ssh scale surge agent boot upgrade openstack
make -s build
export CGO_ENABLED=0 KCL_TEST_BINARY="$PWD/bin/kcl"
for name; do
	case $name in
	screens) bench -benchtime 5s -bench . ./internal/tui/... ;;
	ssh) bench -bench SSH ./internal/connect ;;
	startup) need_root "$name" && bench -tags bench -bench StartUp ./test/bench ;;
	scale) need_root "$name" && bench -tags bench -bench Scale ./test/bench ;;
	surge) go -C internal/testkit/sim test -trimpath -tags bench -timeout 60m -run BenchmarkSurge ;;
	agent) need_root "$name" && bench -tags bench -bench IdleAgent ./test/bench ;;
	boot)
		need_root "$name"
		prepare_for_nodes
		bin/kcl sandbox build --baked-image
		bench -tags e2e,bench -bench Boot ./test/e2e
		;;
	upgrade)
		need_root "$name"
		prepare_for_nodes
		bin/kcl sandbox build --full --kubernetes 1.33.4 --kubernetes 1.34.3
		bench -tags e2e,bench -bench Upgrade ./test/e2e
		;;
	openstack)
		need_root "$name"
		install_terraform
		scripts/openstack.sh -tags openstack,bench -run '^$' -bench SixNodes -benchtime 1x
		;;
	*) echo "There is no benchmark '$name'. See docs/contributing/benchmarks.md." >&2 && exit 2 ;;
	esac
done
