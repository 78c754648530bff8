#!/bin/sh
# Runs keepalived on the NIC that has the node's address, whose name only the
# booted system knows. Its values come from /etc/kcl/keepalived.env.
set -eu

nic=$(ip -o -4 address show to "$KCL_ADDRESS" | awk '{ print $2; exit }')
if [ -z "$nic" ]; then
	echo "<3>no NIC has the address $KCL_ADDRESS" >&2
	exit 1
fi

# All have one priority, so a node that comes back leaves the address where it is.
# A failed check only lowers that: SSH needs the address while every API is down.
cat >"$RUNTIME_DIRECTORY/keepalived.conf" <<END
global_defs {
	enable_script_security
	script_user root
}
vrrp_script api {
	script "$KCL_CHECK"
	interval 2
	timeout 2
	fall 2
	rise 2
	weight -50
}
vrrp_instance api {
	interface $nic
	virtual_router_id 64
	priority 100
	advert_int 1
	garp_master_refresh 30
	unicast_src_ip $KCL_ADDRESS
	unicast_peer {
$(echo "$KCL_PEERS" | tr ' ' '\n')
	}
	virtual_ipaddress {
		$KCL_SHARED_ADDRESS/32
	}
	track_script {
		api
	}
}
END
cd "$RUNTIME_DIRECTORY"
exec keepalived --dont-fork --vrrp --use-file "$PWD/keepalived.conf" --pid "$PWD/keepalived.pid" --vrrp_pid "$PWD/vrrp.pid"
