#!/bin/sh
# Runs in the containers of the verify phase, which have BusyBox and nothing else.
set -eu

get() {
	[ "$(timeout 3 wget -q -O - "http://$1:8080/")" = ok ]
}

# The largest packet that the container may send, less the IP and ICMP headers.
# On an overlay there is a second device, whose packets do not cross nodes.
full_size() {
	mtu=$(cat /sys/class/net/eth*/mtu | sort -n | head -n 1)
	ping -c 1 -W 2 -s $((mtu - 28)) "$1" >/dev/null
}

case $1 in
serve)
	echo ok >/tmp/index.html
	exec httpd -f -p 8080 -h /tmp
	;;
reach)
	full_size "$2"
	get "$2"
	;;
get)
	get "$2"
	;;
*)
	echo "unknown check: $1" >&2
	exit 2
	;;
esac
echo passed
