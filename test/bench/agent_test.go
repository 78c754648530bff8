//go:build linux && bench

package bench

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/autoscalertest"
	"example.com/kcl/internal/testkit/figures"
)

const (
	idleNodes = 500
	idleTime  = 3 * time.Minute
	// scanInterval is the Cluster Autoscaler's default.
	scanInterval = 10 * time.Second
	// cloudAddress is not a loopback address, which kcl would refuse for an agent. It exists only in the benchmark's network namespace.
	cloudAddress = "192.0.2.1"
)

// BenchmarkIdleAgent measures a leading agent whose cluster has nothing to repair or to resize.
func BenchmarkIdleAgent(b *testing.B) {
	cloud := api.New(api.Options{Quota: map[string]int{"instances": -1, "cores": -1, "ram": -1, "port": -1, "server_group_members": -1}})
	defer cloud.Close()
	var requests figures.Requests
	server := &httptest.Server{Listener: listenOn(b, cloudAddress, "0"), Config: &http.Server{Handler: requests.Around(cloud), ReadHeaderTimeout: time.Minute}}
	server.Start()
	defer server.Close()
	d := desk(b.TempDir())
	store := d.idleCluster(b, cloud, server.URL)
	ca, address := store.Cluster().Keys[state.KubernetesCA], store.Node("node-0").Address.String()
	kubernetes := newKubernetes(store)
	defer serveKubernetes(b, kubernetes, ca, address).Close()

	requests.Take()
	var journal bytes.Buffer
	agent := exec.CommandContext(b.Context(), os.Getenv("KCL_TEST_BINARY"), "agent", "run", "--node", "node-0", "--root", string(d))
	agent.Env, agent.Stderr = []string{"KCL_HOME=" + b.TempDir()}, &journal
	check(b, agent.Start())
	ended, peak := make(chan struct{}), make(chan float64)
	go func() { peak <- peakMemory(agent.Process.Pid, ended) }()
	autoscaler := autoscalertest.New(ca, "default", func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
	for range idleTime / scanInterval {
		time.Sleep(scanInterval)
		scan(b, autoscaler)
	}
	close(ended)
	t := figures.Set{"MB": {<-peak}, "cloud-requests/min": {float64(len(requests.Take())) / idleTime.Minutes()}}
	check(b, agent.Process.Signal(os.Interrupt))
	_ = agent.Wait() // The journal tells.
	if strings.Contains(journal.String(), "WARN") || kubernetes.nodesListed.Load() < idleNodes {
		b.Fatalf("the agent was not idle, or has listed only %d Nodes:\n%s", kubernetes.nodesListed.Load(), &journal)
	}
	t.Add("cpu-%", 100*(agent.ProcessState.UserTime()+agent.ProcessState.SystemTime()).Seconds()/idleTime.Seconds())
	t.Report(b)
}

// scan makes the calls of one loop of the Cluster Autoscaler.
func scan(b *testing.B, autoscaler autoscalertest.Client) {
	instances, err := autoscaler.Instances()
	if check(b, err); len(instances) != idleNodes-1 {
		b.Fatalf("the pool has %d instances", len(instances))
	}
	_, err = autoscaler.TargetSize()
	check(b, err)
	check(b, autoscaler.Call("NodeGroups", &externalgrpc.Empty{}, &externalgrpc.NodeGroups{}))
	check(b, autoscaler.Call("NodeGroupTemplateNodeInfo", &externalgrpc.GroupRequest{ID: autoscaler.Pool}, &externalgrpc.Template{}))
}

// idleCluster creates the servers of a cluster, completes its state as the rest of a create would, and puts the copy where a node has it.
func (d desk) idleCluster(b *testing.B, cloud *api.Cloud, url string) *state.Store {
	clouds, err := cloud.CloudsYAML(url, nil)
	check(b, err)
	d.write(b, "clouds.yaml", string(clouds))
	d.write(b, "spec.yaml", fmt.Sprintf("name: big\nimage: debian-12\nflavor: m1.medium\nnetwork: {subnet: 10.0.0.0/20}\nflannel: {network: 10.128.0.0/13}\n"+
		"identity: {mode: application-credential}\nautoRepair: true\nworkers: [{count: %d, autoscale: {max: 600}}]\n", idleNodes-1))
	d.kcl(b, "create", "--yes", "--until", "servers", "-f", "spec.yaml")
	home, err := state.FindHome(func(name string) string { return map[string]string{"HOME": string(d)}[name] })
	check(b, err)
	stores, err := home.List("big")
	check(b, err)
	store := stores[0]
	check(b, store.Update(func(c *state.Cluster) {
		c.Agent.Credential, c.Milestones[state.CreateFinished], c.Inventory = c.Credential, true, c.Nodes()
		c.Agent.Credential.Mode = spec.IdentityAppCredential
	}))
	sealed, err := store.Replica().Seal()
	check(b, err)
	text, err := sealed.Text()
	check(b, err)
	check(b, os.MkdirAll(filepath.Join(string(d), node.CopyDir), 0o700))
	d.write(b, filepath.Join(node.CopyDir, node.CopyFile), string(text))
	d.write(b, node.CopyDir+node.VersionSuffix, sealed.Version().String())
	return store
}

// listenOn gives the loopback interface of the benchmark's network namespace a further address, and listens there.
func listenOn(b *testing.B, host, port string) net.Listener {
	lo, err := netlink.LinkByName("lo")
	check(b, err)
	check(b, netlink.AddrReplace(lo, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(host))}))
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", net.JoinHostPort(host, port))
	check(b, err)
	return listener
}

func serveKubernetes(b *testing.B, handler http.Handler, ca pki.Pair, address string) *httptest.Server {
	pair, err := ca.Issue(pki.Request{Name: "kube-apiserver", Hosts: []string{address}})
	check(b, err)
	certificate, err := pair.TLS()
	check(b, err)
	server := &httptest.Server{
		Listener: listenOn(b, address, "6443"), Config: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute},
		TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}, EnableHTTP2: true,
	}
	server.StartTLS()
	return server
}
