//go:build linux && e2e

package e2e

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

const (
	firstPassword    = "the password at first"
	registryPassword = "s3cret for the $registry"
	// registryHost is on the worker, from where SSH forwards it to the test's registry.
	registryHost = "127.0.0.1:5443"
	// ciScript is all that a CI job runs. Each run has a home directory of its own.
	ciScript = `mkdir "$0" && HOME=$PWD/$0 KCL_HOME=$PWD/$0/state exec ./kcl apply -f spec.yaml --create --yes --identity ci_key -o json`
)

// shared is a cluster with the settings that a team adds over time.
type shared struct {
	*operated
	// These fill in the cluster file.
	firewall, registries, greeting, moreCharts string
	diskSize                                   int

	registry *httptest.Server
	// mirror is the sandbox's registry, as the test reaches it.
	mirror url.URL
	// printed holds the output of the commands that had the registry's password.
	printed string
}

// TestSharedCluster runs the demo's Kubernetes and Debian's containerd.
func TestSharedCluster(t *testing.T) {
	s := &shared{operated: &operated{cluster: newCluster(t, startDemoLab(t), "team", 2, "")}, greeting: "hello", diskSize: 1}
	s.registry = httptest.NewTLSServer(http.HandlerFunc(s.serveRegistry))
	defer s.registry.Close()
	scenario[*shared]{
		{"one CI script creates the cluster and then updates it, each time from an empty home", (*shared).ciCreatesAndUpdates},
		{"helm lists the local chart, which a changed value has upgraded", (*shared).chartIsARelease},
		{"a pod is pulled from a registry that demands a password, which leaks nowhere", (*shared).pullsWithAPassword},
		{"the pool has its own kubelet settings and metadata, and pods reach the metrics", (*shared).poolSettingsAndMetrics},
		{"a NodePort answers from outside only while its rule exists", (*shared).nodePortFollowsItsRule},
		{"a data disk keeps its contents through growth, a reboot, and stop and start", (*shared).diskKeepsItsContents},
		{"removing a chart, an object and a disk is destructive", (*shared).removalsAreDestructive},
		{"delete leaves the project as it was", (*shared).deleteLeavesTheProjectAsItWas},
	}.play(t, s)
}

// serveRegistry passes the requests that have the password on to the sandbox's registry.
func (s *shared) serveRegistry(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); user != "team" || password != registryPassword {
		w.Header().Set("WWW-Authenticate", `Basic realm="team"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	proxy := httputil.NewSingleHostReverseProxy(&s.mirror)
	proxy.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	proxy.ServeHTTP(w, r)
}

func (s *shared) writeFile(t *testing.T) {
	t.Helper()
	volumes, charts := "{name: images, size: 2, mount: /var/lib/containerd}", ""
	if s.diskSize > 0 {
		volumes += fmt.Sprintf(", {name: data, size: %d, mount: /srv/data}", s.diskSize)
	}
	if s.greeting != "" {
		charts = "{name: greeter, chart: ./chart, namespace: apps, values: {greeting: " + s.greeting + "}}" + s.moreCharts
	}
	s.setFile(t, fmt.Sprintf(`access: {sshKeys: [%q]}
monitoring: true
metadata: {cost-center: "42"}
tags: [team-a]
controlPlane: {volumes: [{name: etcd, size: 1, mount: /var/lib/etcd}]}
workers:
  - {name: default, count: 1, floatingIPs: true, kubelet: {maxPods: 55}, firewall: [%s], volumes: [%s]}
registries: [%s]
addons: {charts: [%s], manifests: [manifests]}
`, strings.TrimSpace(string(must(os.ReadFile(s.path("ci_key.pub"))))), s.firewall, volumes, s.registries, charts))
}

func (s *shared) apply(t *testing.T, flags ...string) result {
	t.Helper()
	s.writeFile(t)
	r := s.kcl(t, append([]string{"apply", "-f", "spec.yaml", "--yes"}, flags...)...)
	t.Log(r.stderr)
	s.printed += r.stdout + r.stderr
	return r
}

// runCI returns the cluster that the script's last event describes.
func (s *shared) runCI(t *testing.T, home string) (cluster struct{ ID, API string }) {
	t.Helper()
	s.writeFile(t)
	r := s.run(t, "", "sh", "-c", ciScript, home)
	t.Log(r.stderr, strings.Join(r.changes(t), "\n"))
	s.printed += r.stdout + r.stderr
	events := strings.Split(r.ok(t), "\n")
	must(0, json.Unmarshal([]byte(events[len(events)-1]), &struct{ Cluster any }{&cluster}))
	return cluster
}

func (s *shared) ciCreatesAndUpdates(t *testing.T) {
	s.run(t, "", "sh", "-ec", "ssh-keygen -q -t ed25519 -N '' -f ci_key; mkdir -p chart/templates manifests").ok(t)
	s.write(t, "chart/Chart.yaml", "{apiVersion: v2, name: greeter, version: 0.1.0}")
	s.write(t, "chart/templates/config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: greeter}\ndata:\n  greeting: {{ .Values.greeting }}\n")
	for _, name := range []string{"kept", "pruned"} {
		s.write(t, "manifests/"+name+".yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}}")
	}
	s.env = append(s.env, "REGISTRY_PASSWORD="+firstPassword)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.registry.Certificate().Raw})
	s.registries = fmt.Sprintf("{host: %q, user: team, passwordEnv: REGISTRY_PASSWORD, ca: %q}", registryHost, ca)
	created := s.runCI(t, "first")

	s.env, s.greeting = append(s.env, "REGISTRY_PASSWORD="+registryPassword), "goodbye"
	if updated := s.runCI(t, "second"); updated != created || created.ID == "" {
		t.Fatalf("the first run created %+v, and the second updated %+v", created, updated)
	}
	s.run(t, "", "mv", "second/state", "state").ok(t)
	s.open(t)
	s.openKubectl(t)
	s.kubectl(t, "config", "view", "-o", "jsonpath={.clusters[0].cluster.server}").mustPrint(t, created.API)
	s.apply(t, "--dry-run", "--exit-code").is(t, 0, "Nothing to change.")
}

func (s *shared) helmList(t *testing.T) (releases []struct{ Name, Revision, Status string }) {
	t.Helper()
	s.run(t, "", "helm", "list", "--kubeconfig", "kubeconfig", "--all-namespaces", "-o", "json").decode(t, &releases)
	return releases
}

func (s *shared) chartIsARelease(t *testing.T) {
	if got := fmt.Sprint(s.helmList(t)); got != "[{greeter 2 deployed}]" {
		t.Errorf("helm lists %s", got)
	}
	s.kubectl(t, "-n", "apps", "get", "configmap", "greeter", "-o", "jsonpath={.data.greeting}").mustPrint(t, "goodbye")

	s.run(t, "", "helm", "install", "theirs", "./chart", "--kubeconfig", "kubeconfig", "--set", "greeting=theirs").ok(t)
	s.moreCharts = ", {name: theirs, chart: ./chart}"
	s.apply(t).is(t, 3, "Helm release default/theirs exists, and kcl did not install it")
	s.moreCharts = ""
	s.apply(t).ok(t)
	s.run(t, "", "helm", "uninstall", "theirs", "--kubeconfig", "kubeconfig").ok(t)
}

func (s *shared) pullsWithAPassword(t *testing.T) {
	var file struct{ Mirrors struct{ Registry string } }
	s.kcl(t, "validate", "-f", "spec.yaml", "-o", "json").decode(t, &file)
	s.mirror = *must(url.Parse(file.Mirrors.Registry))
	ctx, cancel := context.WithCancel(t.Context())
	tunnel := s.command(ctx, "ssh", "-F", "ssh_config", "-N", "-R", registryHost+":"+s.registry.Listener.Addr().String(), s.server(1))
	must(0, tunnel.Start())
	defer func() {
		cancel()
		_ = tunnel.Wait() // It has been killed.
	}()
	eventually(t, time.Minute, func() string {
		return s.ssh(t, 1, "curl -sk -o /dev/null -w '%{http_code}' https://"+registryHost+"/v2/").prints("401")
	})
	_, repository, _ := strings.Cut(s.image, "/")
	s.kubectl(t, "run", "web", "--image", registryHost+"/"+repository, "--overrides", `{"spec": {"terminationGracePeriodSeconds": 0}}`,
		"--command", "--", "sh", "-c", "echo here >/tmp/index.html; exec httpd -f -p 8080 -h /tmp").ok(t)
	s.kubectl(t, "wait", "--for", "condition=Ready", "pod/web", "--timeout", "2m").ok(t)

	s.kcl(t, "bundle", "-f", "bundle.tar.gz").ok(t)
	places := map[string]string{
		"the plans and events": s.printed + s.kcl(t, "config").ok(t),
		"the run logs":         s.run(t, "", "sh", "-ec", "cat state/clusters/*/runs/*").ok(t),
		"the bundle":           s.run(t, "", "tar", "-xzOf", "bundle.tar.gz").ok(t),
		"user-data":            s.userData(t, 0).text + s.userData(t, 1).text,
		"the journals":         s.kcl(t, "logs", "--all", "--verbose", "--lines", "-1").ok(t),
	}
	for place, text := range places {
		for _, password := range []string{firstPassword, registryPassword} {
			if text == "" || strings.Contains(text, password) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("team:"+password))) {
				t.Errorf("%q is in %s, or they are empty (%d bytes)", password, place, len(text))
			}
		}
	}
}

func (s *shared) poolSettingsAndMetrics(t *testing.T) {
	s.kubectl(t, "get", "nodes", "-o", "jsonpath={..capacity.pods}").mustPrint(t, "110 55")
	compute := *s.compute
	compute.Microversion = "2.26"
	if server := must(servers.Get(t.Context(), &compute, s.serverID(t, 1)).Extract()); server.Metadata["cost-center"] != "42" || !strings.Contains(fmt.Sprint(*server.Tags), "team-a") {
		t.Errorf("the server has the metadata %v and the tags %v", server.Metadata, *server.Tags)
	}
	address := s.kubectl(t, "get", "node", s.server(0), "-o", "jsonpath={.status.addresses[0].address}").ok(t)
	for port, metric := range map[string]string{"2381": "etcd_server_has_leader", "10249": "kubeproxy_sync_proxy_rules"} {
		s.kubectl(t, "exec", "web", "--", "wget", "-qO-", "http://"+address+":"+port+"/metrics").is(t, 0, metric)
	}
	for _, port := range []string{"10257", "10259"} {
		s.ssh(t, 1, "curl -sk -m 5 -o /dev/null -w '%{http_code}' https://"+address+":"+port+"/metrics").mustPrint(t, "403")
	}
}

func (s *shared) nodePortFollowsItsRule(t *testing.T) {
	s.applyObjects(t, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, selector: {run: web}, ports: [{port: 8080, nodePort: 30080}]}}")
	var status struct{ Nodes []struct{ FloatingIP string } }
	s.kcl(t, "status", "-o", "json").decode(t, &status)
	fromOutside := func() result {
		return s.run(t, "", "curl", "-s", "-m", "3", "http://"+status.Nodes[1].FloatingIP+":30080/")
	}
	const timedOut = 28
	eventually(t, time.Minute, func() string { return s.ssh(t, 1, `curl -s -m 3 "http://$(hostname -i):30080/"`).prints("here") })
	fromOutside().is(t, timedOut)

	s.firewall = "{port: 30000-30100, from: 0.0.0.0/0}"
	s.apply(t).is(t, 0, "30000-30100")
	eventually(t, time.Minute, func() string { return fromOutside().prints("here") })

	s.firewall = ""
	s.apply(t).ok(t)
	fromOutside().is(t, timedOut)
}

func (s *shared) diskKeepsItsContents(t *testing.T) {
	hasContents := func(size string) {
		t.Helper()
		s.ssh(t, 1, "test $(mountpoint -d /var/lib/containerd) = $(mountpoint -x /dev/kcl/images); cat /srv/data/file; df -BG --output=size /srv/data | tail -1 | xargs").mustPrint(t, "precious\n"+size)
	}
	s.kubectl(t, "delete", "pod", "web").ok(t)
	s.ssh(t, 1, "echo precious >/srv/data/file; sync").ok(t)
	hasContents("1G")
	s.diskSize = 2
	s.apply(t).ok(t)
	hasContents("2G")
	s.reboot(t, 1)
	hasContents("2G")

	s.runUntil(t, "", "stop").is(t, 0, "is stopped")
	if status := must(servers.Get(t.Context(), s.compute, s.serverID(t, 0)).Extract()).Status; status != "SHUTOFF" {
		t.Fatalf("the control plane's server is %s", status)
	}
	if r := s.kcl(t, "status"); !strings.Contains(r.stdout, "stopped") || !strings.Contains(r.stdout, "kcl start team") {
		t.Errorf("status does not show the cluster as stopped: %s", r)
	}
	s.kcl(t, "repair", "--yes").is(t, 0, "does not change it")
	s.apply(t).is(t, 3, "is stopped")
	s.runUntil(t, "", "start").is(t, 0, "is ready")
	hasContents("2G")
	s.ssh(t, 0, "test $(mountpoint -d /var/lib/etcd) = $(mountpoint -x /dev/kcl/etcd)").ok(t)
}

func (s *shared) removalsAreDestructive(t *testing.T) {
	s.greeting, s.diskSize = "", 0
	must(0, os.Remove(s.path("manifests/pruned.yaml")))
	s.apply(t).is(t, 3, "--allow-destroy", "Helm release apps/greeter", "ConfigMap default/pruned", "volume")
	s.ssh(t, 1, "cat /srv/data/file").mustPrint(t, "precious")

	s.apply(t, "--allow-destroy").ok(t)
	if releases := s.helmList(t); len(releases) > 0 {
		t.Errorf("helm still lists %v", releases)
	}
	s.kubectl(t, "get", "configmap", "kept", "pruned", "--ignore-not-found", "-o", "name").mustPrint(t, "configmap/kept")
	s.ssh(t, 1, "ls /srv/data /dev/kcl | xargs").mustPrint(t, "/dev/kcl: images /srv/data:")
	s.apply(t, "--dry-run", "--exit-code").is(t, 0, "Nothing to change.")
}
