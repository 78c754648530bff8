#!/bin/sh
# Usage: dockerd-rotate-logs DAEMON_JSON COMMAND
# Limits the size of containers' logs, unless daemon.json configures logging.
# dockerd refuses to start with a setting that is both there and in a flag.
set -eu

if ! grep -qsE '"log-(driver|opts)"' "$1"; then
	export KCL_DOCKER_OPTIONS="$KCL_DOCKER_OPTIONS --log-opt=max-size=10m --log-opt=max-file=5"
fi
exec "$2"
