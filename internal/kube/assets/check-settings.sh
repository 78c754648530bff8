#!/bin/sh
# Has the node's own binaries check new settings, which kcl has put in $dir. It changes nothing that runs.
# The argument is the kubeadm to ask.
set -eu
kubeadm=$1
dir=/run/kcl-check
trap 'rm -rf "$dir"' EXIT

if [ -e "$dir/config.toml" ]; then
	containerd --config "$dir/config.toml" config dump >/dev/null
fi

[ -e "$dir/kubeadm.yaml" ] || exit 0
# A release that was fetched ahead is not executable yet, and one that came with the image was not fetched.
[ -e "$kubeadm" ] || kubeadm=$(command -v kubeadm)
[ -x "$kubeadm" ] || chmod 755 "$kubeadm"
"$kubeadm" config validate --config "$dir/kubeadm.yaml"

# A component parses its flags before it prints its help. Where it cannot be run now, as when the runtime
# is down or the registry changes too, the update itself will show whether they work.
for flags in "$dir"/*.flags; do
	[ -e "$flags" ] || continue
	program=$(basename "$flags" .flags)
	image=$("$kubeadm" config images list --config "$dir/kubeadm.yaml" | grep "/$program:")
	ctr -n k8s.io images list -q | grep -qxF "$image" || "$kubeadm" config images pull --config "$dir/kubeadm.yaml" || true
	set --
	while IFS= read -r flag; do set -- "$@" "$flag"; done <"$flags"
	timeout 60 ctr -n k8s.io run --rm --net-host "$image" "kcl-check-$$" "$program" "$@" --help >/dev/null 2>"$dir/errors" || true
	if complaint=$(grep -E '^Error: (unknown flag|invalid argument|bad flag syntax)' "$dir/errors"); then
		echo "$program: $complaint" >&2
		exit 1
	fi
done
