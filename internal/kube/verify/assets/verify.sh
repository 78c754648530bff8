#!/bin/sh
# Runs in the pods of the verify phase, which have BusyBox and nothing else.
set -eu

case $1 in
serve)
	echo ok >/tmp/index.html
	exec httpd -f -p 8080 -h /tmp
	;;
ping)
	# The largest packet that the pod may send, less the IP and ICMP headers.
	ping -c 1 -W 2 -s $(($(cat /sys/class/net/eth0/mtu) - 28)) "$2" >/dev/null
	;;
get)
	shift
	for address; do
		[ "$(timeout 3 wget -q -O - "http://$address/")" = ok ]
	done
	;;
denied)
	if timeout 2 wget -q -O /dev/null "http://$2/" 2>/dev/null; then
		echo "it got an answer" >&2
		exit 1
	fi
	;;
*)
	echo "unknown check: $1" >&2
	exit 2
	;;
esac
