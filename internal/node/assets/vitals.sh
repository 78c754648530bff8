#!/bin/sh
# Prints a node's use of resources. It needs no root.
head -n 1 /proc/stat
grep -E '^Mem(Total|Available):' /proc/meminfo
echo "cpus $(nproc)"
echo "uptime $(cat /proc/uptime)"
echo "load $(cat /proc/loadavg)"
# The root filesystem is not asked, because it is read-only and always full on some operating systems.
stat -f -c 'disk %S %b %f %a %n' /var/lib /var/lib/containerd /var/lib/docker /var/lib/etcd /var/lib/kubelet 2>/dev/null
# The name of a process's cgroup holds the ID of its pod, or of its container on Swarm.
echo "pods $(cat /proc/[0-9]*/cgroup 2>/dev/null | grep -oE 'pod[0-9a-f_-]{32,36}|docker[-/][0-9a-f]{64}' | sort -u | wc -l)"
