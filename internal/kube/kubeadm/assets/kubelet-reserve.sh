#!/bin/sh
# Usage: kubelet-reserve PROC ETCD_ENV OUTPUT
# Writes how much CPU and memory the kubelet keeps from pods, for what runs outside them.
set -eu

least() { echo $(($1 < $2 ? $1 : $2)); }

cpus=$(grep -c '^cpu[0-9]' "$1/stat")
total_mib=$(awk '$1 == "MemTotal:" { printf "%d", $2 / 1024 }' "$1/meminfo")

millicores=$(least $((60 + 10 * cpus)) 400)
first_mib=$(least "$total_mib" 16384)
mib=$((128 + first_mib * 8 / 100 + (total_mib - first_mib) * 2 / 100))
if [ -e "$2" ]; then
	millicores=$((millicores + 100))
	mib=$((mib + $(least $((total_mib * 8 / 100)) 4096)))
fi

cat >"$3" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
kubeReserved:
  cpu: ${millicores}m
  memory: $(least "$mib" $((total_mib / 4)))Mi
END
