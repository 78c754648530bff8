#!/bin/sh
# Builds kcl, starts the sandbox and creates examples/demo.yaml.
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=nodes.sh
. scripts/nodes.sh

step() { printf '\n==> %s\n' "$*"; }

# build shows a sign of life, since a first compile is silent for minutes.
build() {
	step "Building kcl"
	while sleep 15; do echo "    still compiling"; done &
	ticker=$!
	trap 'kill "$ticker"' EXIT
	trap 'exit 130' INT TERM
	make -s build
	kill "$ticker"
	trap - EXIT INT TERM
}

# This machine reaches no other host in the sandbox's CIDR. `make test` may need these hosts while the demo is up.
cidr_flag() {
	for url in "$(go env GOPROXY)" "${HTTPS_PROXY:-${https_proxy:-}}" deb.debian.org conda.anaconda.org; do
		host=$(echo "$url" | sed 's#^[a-z]*://##; s#^[^/]*@##; s#[/:,|].*##')
		if getent ahostsv4 "$host" 2>/dev/null | grep -q '^203\.0\.113\.'; then
			echo --cidr=198.51.100.0/24
			return
		fi
	done
}

# create SANDBOX-FLAGS CREATE-FLAGS
create() {
	step "Starting the sandbox"
	bin/kcl sandbox up ${1:+"$1"} >/dev/null
	exports=$(bin/kcl sandbox env)
	eval "$exports"
	unset OS_REGION_NAME
	step "Creating examples/demo.yaml"
	bin/kcl create --yes -f examples/demo.yaml ${2:+"$2"}
}

if can_boot_nodes; then
	prepare_for_nodes
	build
	cidr=$(cidr_flag)
	create "$cidr" ""
	cat <<END

The cluster is running. To start quickly, it uses a prebuilt Kubernetes that is older
than kcl's default. A new sandbox from \`bin/kcl sandbox up --full${cidr:+ $cidr}\`
serves the default one instead, and adds upstream's containerd, crictl, NetworkPolicy
enforcement and metrics-server. It compiles them first, once. Type next, as this user:
END
	cat <<'END'

  eval "$(bin/kcl sandbox env)"
  bin/kcl status --watch
  bin/kcl logs node-0 -u flanneld
  bin/kcl ssh node-0 -- sudo kubectl get nodes
  bin/kcl kubeconfig --merge      # for a kubectl of your own
END
else
	echo "Real nodes need Linux and root, so this demo runs trust, network and servers on the APIs alone."
	build
	create --no-nodes --until=servers
	cat <<'END'

No node booted, and there is no Kubernetes: the servers are only records in the
sandbox's APIs. For a real cluster, run `make demo` as root on Linux. Type next:

  eval "$(bin/kcl sandbox env)"
  bin/kcl status
  bin/kcl sandbox resources
  bin/kcl render -f examples/demo.yaml --node node-0
END
fi
cat <<'END'

To remove it all:

  bin/kcl delete demo --yes
  bin/kcl sandbox down            # its build cache stays; see docs/contributing/sandbox.md
END
