#!/bin/sh
# Since 9.8, sshd shuts out an address from which logins fail. Behind a load
# balancer, one client's failures would shut out everyone. An older sshd does not
# start with the setting, so the file that $1 names is written only for a newer one.
set -eu

case $(sshd -G 2>/dev/null) in
*persourcepenalties*)
	echo "PerSourcePenaltyExemptList $KCL_SSH_PROXIES" >"$1"
	systemctl try-reload-or-restart --no-block "$KCL_SSH_UNIT" || true # One that a socket starts has no such unit.
	;;
esac
