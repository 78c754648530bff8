//go:build linux && e2e

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
)

// swarm has three managers on Debian, and one worker on the stand-in for Flatcar.
type swarm struct {
	*cluster
	image string
}

const swarmWorker = 3

func TestSwarm(t *testing.T) {
	c := newCluster(t, startLab(t), "swarm", 4, "engine: swarm\naccess: {allowedCIDRs: [203.0.113.1/32]}\ncontrolPlane: {count: 3}\n"+
		"workers: [{name: edge, count: 1, image: flatcar-stand-in, labels: {disk: ssd}}]\n")
	scenario[*swarm]{
		{"create", (*swarm).creates},
		{"nodes request only what mirror list names", (*swarm).nodesRequestOnlyWhatIsListed},
		{"status and doctor find it well", (*swarm).isFoundWell},
		{"the API takes only the cluster's certificates", (*swarm).apiIsGuarded},
		{"a service runs on every node", (*swarm).serviceRunsEverywhere},
		{"containers' logs rotate", (*swarm).containerLogsRotate},
		{"containers on two nodes talk", (*swarm).containersTalk},
		{"container traffic needs flannel's port", (*swarm).trafficNeedsFlannelsPort},
		{"flannel gets past rules like Docker 28's", (*swarm).trafficPassesDockersFilter},
		{"a second create changes nothing", (*swarm).secondCreateChangesNothing},
		{"restarts of flanneld and etcd stop no container", (*swarm).restartsStopNoContainer},
		{"no join token is left anywhere", (*swarm).noTokenIsLeft},
		{"a rebooted worker comes back by itself", (*swarm).rebootedWorkerComesBack},
		{"a worker that lost its lease moves to the new subnet", (*swarm).lostLeaseMovesDocker},
		{"a deleted worker and a manager that left join again", (*swarm).lostNodesJoinAgain},
		{"create starts no second swarm", (*swarm).lostSwarmIsRefused},
		{"delete leaves the project as it was", (*swarm).deleteLeavesTheProjectAsItWas},
	}.play(t, &swarm{cluster: c})
}

// docker runs a node's own client on this machine, as a user's shell would.
func (s *swarm) docker(t *testing.T, args ...string) result {
	t.Helper()
	return s.run(t, "", "sh", append([]string{"-c", `eval "$(./kcl docker-env)" && exec ./docker --config docker-config "$@"`, "docker"}, args...)...)
}

// on runs a script on a node, with kcl's binaries ahead of the OS's.
func (s *swarm) on(t *testing.T, node int, script string) result {
	t.Helper()
	return s.ssh(t, node, "PATH=/opt/kcl/bin:$PATH\n"+script)
}

func (s *swarm) creates(t *testing.T) {
	s.create(t).is(t, 0, "Cluster swarm is ready.", "container-network: ok", "overlay: ok", "service: ok", "kcl docker-env -c swarm")
	s.openSSH(t)
	s.run(t, "", "scp", "-q", "-F", "ssh_config", s.server(0)+":/opt/kcl/bin/docker", ".").ok(t)
	s.nodesAreReady(t)
	s.docker(t, "node", "inspect", "-f", "{{.Spec.Labels}}", s.server(swarmWorker)).mustPrint(t, `map[disk:ssd kcl.labels:["disk"] kcl.pool:edge]`)
	s.docker(t, "service", "ls", "-q").mustPrint(t, "")
	s.docker(t, "network", "ls", "-f", "driver=overlay", "--format", "{{.Name}}").mustPrint(t, "ingress")
	s.docker(t, "network", "inspect", "-f", "{{(index .IPAM.Config 0).Subnet}}", "ingress", "docker_gwbridge").mustPrint(t, "10.96.0.0/24\n10.104.0.0/24")
	s.image = s.docker(t, "images", "--format", "{{.Repository}}:{{.Tag}}").ok(t)
	for node := range s.nodes {
		s.on(t, node, "docker ps -aq; systemctl --failed --plain --no-legend").mustPrint(t, "")
		s.dockerIsOnFlannelsSubnet(t, node)
	}
	// The OS's own client and containerd are still there, and its socket leads to kcl's Docker.
	s.run(t, "", "ssh", "-F", "ssh_config", s.server(swarmWorker), "systemctl is-active containerd; /usr/bin/docker info -f '{{.Swarm.LocalNodeState}}'").mustPrint(t, "active\nactive")
}

func (s *swarm) nodesAreReady(t *testing.T) {
	t.Helper()
	eventually(t, time.Minute, func() string {
		r := s.docker(t, "node", "ls", "--format", "{{.Hostname}} {{.Status}} {{.ManagerStatus}}")
		r.stdout = strings.ReplaceAll(r.stdout, "Leader", "Reachable")
		return r.prints("swarm-node-0 Ready Reachable\nswarm-node-1 Ready Reachable\nswarm-node-2 Ready Reachable\nswarm-node-3 Ready")
	})
}

func (s *swarm) dockerIsOnFlannelsSubnet(t *testing.T, node int) netip.Prefix {
	t.Helper()
	leased := s.on(t, node, `. /run/flannel/subnet.env; echo $FLANNEL_SUBNET $FLANNEL_MTU`).ok(t)
	eventually(t, time.Minute, func() string {
		return s.on(t, node, `echo $(ip -4 -o address show docker0 | awk '{print $4}') `+
			`$(docker network inspect -f '{{index .Options "com.docker.network.driver.mtu"}}' bridge)`).prints(leased)
	})
	return netip.MustParsePrefix(strings.Fields(leased)[0]).Masked()
}

func (s *swarm) isFoundWell(t *testing.T) {
	version := s.docker(t, "version", "-f", "{{.Server.Version}}").ok(t)
	s.kcl(t, "status").is(t, 0, " healthy", "SWARM", "tcp://", version)
	s.kcl(t, "list").is(t, 0, "swarm")
	s.kcl(t, "doctor").ok(t)
	s.kcl(t, "kubeconfig").is(t, 2, "kcl docker-env")
}

func (s *swarm) apiIsGuarded(t *testing.T) {
	var env struct {
		Host string `json:"DOCKER_HOST"`
		Dir  string `json:"DOCKER_CERT_PATH"`
	}
	s.kcl(t, "docker-env", "-o", "json").decode(t, &env)
	address := netip.MustParseAddrPort(strings.TrimPrefix(env.Host, "tcp://"))
	curl := func(login ...string) result {
		return s.run(t, "", "curl", append(login, "-sS", "-m", "5", "--cacert", env.Dir+"/ca.pem", "https://"+address.String()+"/_ping")...)
	}
	curl("--cert", env.Dir+"/cert.pem", "--key", env.Dir+"/key.pem").mustPrint(t, "OK")
	worker := s.write(t, "worker.pem", s.on(t, swarmWorker, "cat /etc/docker/pki/server.crt /etc/docker/pki/server.key").ok(t))
	for _, r := range []result{curl(), curl("--cert", worker)} {
		if r.exit == 0 {
			t.Errorf("the API let in %s", r)
		}
	}
	for _, port := range []string{"2375", "2377", "2379", "7946"} {
		s.run(t, "", "timeout", "1", "bash", "-c", "</dev/tcp/"+address.Addr().String()+"/"+port).is(t, 124)
	}
	var sources []string
	for _, rule := range s.rules(t, "tcp", int(address.Port())) {
		sources = append(sources, rule.RemoteIPPrefix)
	}
	if !slices.Equal(sources, []string{"203.0.113.1/32"}) {
		t.Errorf("the API is open to %q", sources)
	}
}

func (s *swarm) rules(t *testing.T, protocol string, port int) []rules.SecGroupRule {
	all := must(rules.ExtractRules(must(rules.List(s.network, rules.ListOpts{}).AllPages(t.Context()))))
	return slices.DeleteFunc(all, func(r rules.SecGroupRule) bool { return r.Protocol != protocol || r.PortRangeMin != port })
}

const serveName = "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"

// serviceRunsEverywhere uses dnsrr and a host port, which need no IPVS.
func (s *swarm) serviceRunsEverywhere(t *testing.T) {
	s.docker(t, "network", "create", "-d", "overlay", "apps").ok(t)
	s.docker(t, "service", "create", "-d", "--no-resolve-image", "--name", "web", "--mode", "global", "--network", "apps", "--endpoint-mode", "dnsrr",
		"--publish", "mode=host,published=30080,target=8080", "--hostname", "{{.Node.Hostname}}", "--stop-signal", "KILL", s.image, "sh", "-c", serveName).ok(t)
	s.serviceAnswers(t)
}

func (s *swarm) serviceAnswers(t *testing.T) {
	t.Helper()
	var servers []string
	for node := range s.nodes {
		servers = append(servers, s.server(node))
		eventually(t, time.Minute, func() string {
			address := s.docker(t, "node", "inspect", "-f", "{{.Status.Addr}}", s.server(node)).ok(t)
			return s.on(t, 1, "curl -sS -m 3 http://"+address+":30080/").prints(s.server(node))
		})
	}
	eventually(t, time.Minute, func() string { return s.askEveryTask(t).prints(strings.Join(servers, "\n")) })
}

// askEveryTask resolves the service's name in its task on node-0, and asks each address.
func (s *swarm) askEveryTask(t *testing.T) result {
	t.Helper()
	return s.docker(t, "exec", s.docker(t, "ps", "-q", "-f", "name=web").ok(t), "sh", "-c",
		`for address in $(nslookup -type=a web. | grep -o '10\.96\.[0-9.]*'); do timeout 3 wget -qO- http://$address:8080/; done | sort`)
}

func (s *swarm) containersTalk(t *testing.T) {
	s.docker(t, "run", "-d", "--name", "near", "--hostname", "near", "--stop-signal", "KILL", s.image, "sh", "-c", serveName).ok(t)
	s.on(t, swarmWorker, "docker run -d --name far --hostname far --restart always --stop-signal KILL "+s.image+" sh -c '"+serveName+"'").ok(t)
	s.bothWaysWork(t)
}

const bridgeAddress = "{{.NetworkSettings.Networks.bridge.IPAddress}}"

func (s *swarm) fromNearToFar(t *testing.T) result {
	t.Helper()
	r := s.on(t, swarmWorker, "docker inspect -f '"+bridgeAddress+"' far")
	if r.exit != 0 {
		return r
	}
	return s.docker(t, "exec", "near", "sh", "-c", "timeout 3 wget -qO- http://"+r.ok(t)+":8080/ || exit 9")
}

func (s *swarm) bothWaysWork(t *testing.T) {
	t.Helper()
	eventually(t, time.Minute, func() string { return s.fromNearToFar(t).prints("far") })
	near := s.docker(t, "inspect", "-f", bridgeAddress, "near").ok(t)
	s.on(t, swarmWorker, "docker exec far timeout 3 wget -qO- http://"+near+":8080/").mustPrint(t, "near")
}

func (s *swarm) trafficNeedsFlannelsPort(t *testing.T) {
	if err := rules.Delete(t.Context(), s.network, s.rules(t, "udp", 8472)[0].ID).Err; err != nil {
		t.Fatal(err)
	}
	s.fromNearToFar(t).is(t, 9)
	// The overlay still answers, so it is flannel alone that was cut.
	s.askEveryTask(t).is(t, 0, s.server(swarmWorker))
	if changes := s.create(t, "-o", "json").changes(t); !slices.Equal(changes, []string{"security-rules/nodes: allow flannel"}) {
		t.Errorf("create made these changes: %q", changes)
	}
	s.bothWaysWork(t)
}

// trafficPassesDockersFilter adds by hand what the sandbox's older Docker does not.
func (s *swarm) trafficPassesDockersFilter(t *testing.T) {
	far := s.on(t, swarmWorker, "docker inspect -f '"+bridgeAddress+"' far").ok(t)
	subnet := s.dockerIsOnFlannelsSubnet(t, swarmWorker)
	for _, r := range []struct{ table, dockers, kcls string }{
		{"raw", "PREROUTING -d " + far + " ! -i docker0 -j DROP", fmt.Sprintf("PREROUTING -s 10.244.0.0/16 -d %s -j ACCEPT", subnet)},
		{"filter", "DOCKER ! -i docker0 -o docker0 -j DROP", "DOCKER-USER -s 10.244.0.0/16 -o docker0 -j ACCEPT"},
	} {
		iptables := "iptables -w -t " + r.table
		s.on(t, swarmWorker, iptables+" -A "+r.dockers).ok(t)
		s.fromNearToFar(t).mustPrint(t, "far")
		s.on(t, swarmWorker, iptables+" -D "+r.kcls).ok(t)
		s.fromNearToFar(t).is(t, 9)
		s.on(t, swarmWorker, iptables+" -I "+r.kcls+"; "+iptables+" -D "+r.dockers).ok(t)
	}
}

// running tells each start of Docker, and of a container, from any other.
func (s *swarm) running(t *testing.T) (starts string) {
	t.Helper()
	for node := range s.nodes {
		starts += s.on(t, node, "systemctl show -p InvocationID docker; docker inspect -f '{{.State.StartedAt}}' $(docker ps -q)").ok(t)
	}
	return starts
}

func (s *swarm) secondCreateChangesNothing(t *testing.T) {
	snapshot := func() string {
		return s.kcl(t, "sandbox", "resources").ok(t) + s.running(t) +
			s.run(t, "", "sh", "-c", "cat state/clusters/*/*.json state/clusters/*/nodes/*").ok(t) +
			s.on(t, 0, "docker node inspect -f '{{.Version.Index}}' $(docker node ls -q)").ok(t)
	}
	before := snapshot()
	if changes := s.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("changes: %q", changes)
	}
	if snapshot() != before {
		t.Error("the cloud, the state or the swarm differs")
	}
}

func (s *swarm) restartsStopNoContainer(t *testing.T) {
	before := s.running(t)
	s.on(t, 0, "systemctl stop etcd").ok(t)
	if r := s.kcl(t, "doctor"); r.exit != 1 || !strings.Contains(r.stdout, "kcl logs node-0 -u etcd") || strings.Contains(r.stdout, "no quorum") {
		t.Errorf("with one member of three stopped: %s", r)
	}
	s.on(t, swarmWorker, "systemctl restart flanneld").ok(t)
	s.on(t, 0, "systemctl start etcd flanneld; systemctl restart kcl-prepare kcl-packages").ok(t)
	s.bothWaysWork(t)
	if s.running(t) != before {
		t.Error("Docker or a container was started again")
	}
}

func (s *swarm) noTokenIsLeft(t *testing.T) {
	s.kcl(t, "bundle").ok(t)
	for _, role := range []string{"manager", "worker"} {
		token := s.docker(t, "swarm", "join-token", "-q", role).ok(t)
		secret := token[strings.LastIndex(token, "-")+1:]
		if len(secret) < 20 {
			t.Fatalf("%q is no token", token)
		}
		s.run(t, secret, "grep", "-rlF", "-f", "-", "state").is(t, 1)
		if strings.Contains(s.run(t, "", "sh", "-c", "tar -xzOf kcl-swarm-*.tar.gz").ok(t), secret) {
			t.Errorf("the bundle holds the %s token", role)
		}
		for node := range s.nodes {
			written := s.on(t, node, "journalctl -q -o verbose; find /etc/kcl /etc/docker /var/lib/kcl -type f -exec cat {} +").ok(t)
			if node != swarmWorker {
				written += s.userData(t, node).text
			}
			if !strings.Contains(written, "dockerd") || strings.Contains(written, secret) {
				t.Errorf("the %s token may be in the journal, the files or the user-data of node %d", role, node)
			}
		}
	}
}

func (s *swarm) rebootedWorkerComesBack(t *testing.T) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	old := s.ssh(t, swarmWorker, bootID).ok(t)
	s.ssh(t, swarmWorker, "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot").ok(t)
	eventually(t, 3*time.Minute, func() string {
		// Asking Docker would start it, through its socket.
		if r := s.ssh(t, swarmWorker, "systemctl is-active -q docker; "+bootID); r.exit != 0 || r.prints(old) == "" {
			return "Docker in a new boot: " + r.String()
		}
		return ""
	})
	s.bothWaysWork(t)
	s.serviceAnswers(t)
}

func (s *swarm) lostLeaseMovesDocker(t *testing.T) {
	old := s.dockerIsOnFlannelsSubnet(t, swarmWorker)
	s.on(t, swarmWorker, "systemctl stop flanneld").ok(t)
	// Another host has the subnet by the time flanneld is back.
	s.on(t, 0, fmt.Sprintf(`cd /etc/flannel/pki; etcd="etcdctl --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert root.crt --key root.key"
		$etcd put --lease $($etcd lease grant 3600 | cut -d' ' -f2) /coreos.com/network/subnets/%s-%d \
		'{"PublicIP":"10.0.0.250","BackendType":"vxlan","BackendData":{"VNI":1,"VtepMAC":"02:00:00:00:00:01"}}'`, old.Addr(), old.Bits())).ok(t)
	s.on(t, swarmWorker, "systemctl start flanneld").ok(t)
	if now := s.dockerIsOnFlannelsSubnet(t, swarmWorker); now == old {
		t.Fatalf("the worker kept %s", old)
	}
	s.bothWaysWork(t)
	s.serviceAnswers(t)
}

func (s *swarm) lostNodesJoinAgain(t *testing.T) {
	s.deleteServer(t, swarmWorker)
	s.on(t, 2, "docker swarm leave --force").ok(t)
	s.create(t).is(t, 0, "demote the old node", "remove the old node", "container-network: ok")
	s.openSSH(t)
	s.nodesAreReady(t)
	s.serviceAnswers(t)
}

func (s *swarm) lostSwarmIsRefused(t *testing.T) {
	for node := range swarmWorker {
		s.on(t, node, "docker swarm leave --force").ok(t)
	}
	s.create(t).is(t, 3, "will not start an empty swarm")
	s.docker(t, "info", "-f", "{{.Swarm.LocalNodeState}}").mustPrint(t, "inactive")
}
