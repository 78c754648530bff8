#!/bin/bash
# Runs inside the root: starts every service on loopback, and returns once a server could boot.
set -euo pipefail
export PYTHONPATH=/services/python PYTHONWARNINGS=ignore

# The whole boot's, in seconds. It allows for a machine that is busy with other work.
readonly deadline=1500

fail() {
	echo "$2. The end of $1.log:"
	tail -n 30 "/logs/$1.log"
	exit 1
} >&2

# run LOG COMMAND... runs a command to its end.
run() {
	timeout $((SECONDS < deadline ? deadline - SECONDS : 1)) "${@:2}" >>"/logs/$1.log" 2>&1 || fail "$1" "'${*:2}' failed or took too long"
}

# start NAME COMMAND... starts a daemon.
start() {
	{ "${@:2}" || true; touch "/state/ended/$1"; } >"/logs/$1.log" 2>&1 &
}

# await NAME COMMAND... waits until a command succeeds, unless a daemon ends first.
await() {
	local ended
	until "${@:2}" >/dev/null 2>&1; do
		for ended in /state/ended/*; do
			[ ! -e "$ended" ] || fail "${ended##*/}" "${ended##*/} ended"
		done
		[ $SECONDS -lt $deadline ] || fail "$1" "Gave up waiting for $1 after $SECONDS seconds"
		sleep 0.5
	done
}

listens() { : <>"/dev/tcp/127.0.0.1/$1"; }
answers() { curl --silent --max-time 30 "http://127.0.0.1:$1/"; }
counts() { [ "$(mariadb --skip-column-names --execute "select count(*) from $2")" -ge "$1" ]; }

# wsgi NAME PORT BINARY OPTION... uwsgi closes each connection, and by itself does not say so.
# Workers load the program themselves, since one that is forked from it can hang on an inherited lock.
wsgi() {
	start "$1" uwsgi --plugin python3 --http-socket "127.0.0.1:$2" --wsgi-file "$(command -v "$3")" \
		--need-app --lazy-apps --buffer-size 65535 --add-header 'Connection: close' "${@:4}"
}

configure() {
	local file name section key
	echo '127.0.0.1 localhost' >/etc/hosts
	: >/etc/resolv.conf
	mkdir -p /state/{ended,lock,images,instances,rabbitmq} /run/mysqld
	for name in keystone glance placement neutron nova cinder octavia; do
		mkdir -p "/etc/$name"
		file=/etc/$name/$name.conf
		[ $name != glance ] || file=/etc/glance/glance-api.conf
		cat /services/etc/common.conf "/services/etc/$name.conf" >"$file"
		for section in keystone_authtoken service_user service_auth nova neutron placement cinder; do
			[ $section = $name ] || { echo "[$section]" && cat /services/etc/login.conf; } >>"$file"
		done
	done
	for name in neutron nova cinder; do
		cp "/opt/usr/share/$name-common/api-paste.ini" "/etc/$name/"
	done
	cp /opt/usr/share/glance-common/{glance-api-paste.ini,schema-image.json} /etc/glance/
	cp /opt/etc/cinder/resource_filters.json /etc/cinder/
	echo '{}' >/etc/octavia/policy.yaml
	# Nova loads drivers from its own package only.
	cp /services/python/relay.py /usr/lib/python3/dist-packages/nova/virt/
	install -d -m 700 /state/keys
	for key in 0 1; do
		head -c 32 /dev/urandom | basenc --base64url | tr -d '\n' >"/state/keys/$key"
	done
	run octavia openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=octavia -keyout /state/ca.key -out /state/ca.pem
}

start_stores() {
	local name
	start memcached memcached --user root --listen 127.0.0.1
	# Erlang's schedulers would otherwise spin while they wait for work.
	RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+sbwt none +sbwtdcpu none +sbwtdio none' \
		RABBITMQ_NODE_IP_ADDRESS=127.0.0.1 RABBITMQ_MNESIA_BASE=/state/rabbitmq RABBITMQ_LOGS=- \
		RABBITMQ_ENABLED_PLUGINS_FILE=/state/rabbitmq/plugins start rabbitmq /usr/lib/rabbitmq/bin/rabbitmq-server
	run mariadb-install mariadb-install-db --no-defaults --user=root --datadir=/state/db --skip-test-db
	start mariadb mariadbd --no-defaults --user=root --datadir=/state/db --bind-address=127.0.0.1 --skip-name-resolve \
		--character-set-server=utf8 --max-connections=500
	await mariadb mariadb --execute 'select 1'
	run mariadb-install mariadb --execute "grant all on *.* to openstack@'127.0.0.1' identified by 'openstack'"
	for name in keystone glance placement neutron nova nova_api nova_cell0 cinder octavia; do
		run mariadb-install mariadb --execute "create database $name"
	done
}

start_keystone() {
	run keystone-db keystone-manage db_sync
	run keystone-db keystone-manage bootstrap --bootstrap-password admin --bootstrap-region-id RegionOne \
		--bootstrap-{public,internal}-url=http://127.0.0.1:5000/v3
	# With threads, Keystone mixes up the tokens of requests that overlap.
	wsgi keystone 5000 keystone-wsgi-public --processes 3
	await keystone answers 5000
	run seed python3 /services/python/seed.py catalog
}

make_tables() {
	local other
	{
		start_keystone
		run neutron-db neutron-db-manage --config-file /etc/neutron/neutron.conf --subproject neutron upgrade heads
		run glance-db glance-manage db_sync
		run placement-db placement-manage db sync
	} &
	other=$!
	run nova-db nova-manage api_db sync
	run nova-db nova-manage cell_v2 map_cell0
	run nova-db nova-manage cell_v2 create_cell --name cell1
	run nova-db nova-manage db sync
	run cinder-db cinder-manage db sync
	run octavia-db octavia-db-manage --config-file /etc/octavia/octavia.conf upgrade head
	wait $other
}

# start_apis REGION PORT-OFFSET PAGE-SIZE. The regions are two fronts of the same databases; see seed.py.
start_apis() {
	OS_DEFAULT__BIND_PORT=$((9292 + $2)) OS_DEFAULT__API_LIMIT_MAX=$3 start "glance-$1" glance-api
	OS_DEFAULT__BIND_PORT=$((9696 + $2)) OS_DEFAULT__PAGINATION_MAX_LIMIT=$3 \
		start "neutron-$1" neutron-server --config-file /etc/neutron/neutron.conf
	OS_DEFAULT__OSAPI_COMPUTE_LISTEN_PORT=$((8774 + $2)) OS_API__MAX_LIMIT=$3 start "nova-$1" nova-api
	OS_DEFAULT__OSAPI_VOLUME_LISTEN_PORT=$((8776 + $2)) OS_DEFAULT__OSAPI_MAX_LIMIT=$3 start "cinder-$1" cinder-api
	OS_API_SETTINGS__PAGINATION_MAX_LIMIT=$3 wsgi "octavia-$1" $((9876 + $2)) octavia-wsgi --threads 4
}

await_apis() {
	local api
	for api in glance:9292 neutron:9696 nova:8774 cinder:8776 octavia:9876; do
		await "${api%:*}-$1" answers $((${api#*:} + $2))
	done
}

start_workers() {
	local name
	for name in nova-conductor nova-scheduler cinder-scheduler cinder-volume; do
		start $name $name
	done
	start octavia-worker octavia-worker --config-file /etc/octavia/octavia.conf
	for name in host-1 host-2 host-3; do
		OS_DEFAULT__HOST=$name start "nova-$name" nova-compute
	done
}

configure
start_stores
make_tables
echo "The databases are made ($SECONDS s)."
wsgi placement 8778 placement-api --threads 4
await placement answers 8778
await rabbitmq listens 5672
start_apis RegionOne 0 1000
start_apis SmallPages 10000 2
start_workers
await_apis RegionOne 0
await_apis SmallPages 10000
await nova-host-1 counts 3 "placement.inventories where resource_class_id = 0"
await cinder-volume counts 2 cinder.services
run nova-db nova-manage cell_v2 discover_hosts
run seed python3 /services/python/seed.py cloud
echo "The services are up ($SECONDS s)."
