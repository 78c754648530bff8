#!/bin/sh
# The steps on a worker in kubeadm's documented upgrade, for binaries that come from a file server.
#
# Usage: upgrade-worker.sh kubeadm|kubelet RELEASE-URL
set -eu

curl --fail --silent --show-error --output "/opt/kcl/bin/$1.new" "$2/$1"
chmod 755 "/opt/kcl/bin/$1.new"
mv "/opt/kcl/bin/$1.new" "/opt/kcl/bin/$1"
if [ "$1" = kubeadm ]; then
	/opt/kcl/bin/kubeadm upgrade node --ignore-preflight-errors=SystemVerification
else
	systemctl daemon-reload
	systemctl restart kubelet
fi
