package sandbox

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/machine"
)

const (
	httpsPort = 443
	// apiPort is where servers find the APIs, on the service address.
	apiPort = 5000
)

// nodes is the real half of the sandbox: the machines, and the mirror that they download from.
type nodes struct {
	host   *machine.Host
	mirror *content.Mirror
	// apis takes the servers' calls to the APIs.
	apis       net.Listener
	apiAddress netip.AddrPort
}

func (d *daemon) openNodes(ctx context.Context) (*nodes, error) {
	built, err := d.content(ctx, d.record.Options, nil)
	if err != nil {
		return nil, err
	}
	external := compute.ExternalAt(d.record.Options.CIDR)
	mirror, err := built.Mirror(external.ServiceAddress())
	if err != nil {
		return nil, err
	}
	host, err := machine.Open(ctx, machine.Config{Dir: string(d.runDir()), Images: built.Images(), External: external})
	if err != nil {
		return nil, errors.Join(err, mirror.Close())
	}
	n := &nodes{host: host, mirror: mirror, apiAddress: netip.AddrPortFrom(external.ServiceAddress(), apiPort)}
	if n.apis, err = host.Listen(n.apiAddress); err != nil {
		return nil, errors.Join(err, n.close())
	}
	listener, err := host.Listen(netip.AddrPortFrom(external.ServiceAddress(), httpsPort))
	if err != nil {
		return nil, errors.Join(err, n.close())
	}
	d.background(func() error { return mirror.Serve(listener) })
	return n, nil
}

func (n *nodes) close() error {
	if n.apis != nil {
		_ = n.apis.Close() // Its server may have closed it already.
	}
	return errors.Join(n.mirror.Close(), n.host.Close())
}

// greetsAsSSH reports whether a server's sshd is up, which is after cloud-init has put its keys in place.
func greetsAsSSH(address string) bool {
	conn, err := net.DialTimeout("tcp4", net.JoinHostPort(address, "22"), time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	greeting := make([]byte, len("SSH-"))
	_ = conn.SetDeadline(time.Now().Add(controlTimeout)) // If the connection is gone, the read says so.
	_, err = io.ReadFull(conn, greeting)
	return err == nil && string(greeting) == "SSH-"
}

// siteDefaults adds to the mirror's settings what Kubernetes needs when its nodes are containers.
func (n *nodes) siteDefaults(apisByHTTPS bool) map[string]any {
	defaults := n.mirror.SiteDefaults()
	// Nodes see the host's disk, which may be nearly full of things that they cannot free.
	// kubelet would then delete their images and evict their pods.
	defaults["kubelet"] = map[string]any{
		"imageGCHighThresholdPercent": 100,
		"evictionHard":                map[string]any{"nodefs.available": "0%", "imagefs.available": "0%", "nodefs.inodesFree": "0%"},
		// Nodes share the host's cgroup hierarchy, which may be v1.
		"failCgroupV1": false,
	}
	// The size of the connection table is a host-wide setting. Nodes may not change it,
	// and kube-proxy exits if it tries and fails.
	defaults["kubeProxy"] = map[string]any{"conntrack": map[string]any{"maxPerCore": 0}}
	origin := "http://" + n.apiAddress.String()
	if apisByHTTPS {
		origin = "https://" + n.apiAddress.String()
	}
	defaults["backup"] = map[string]any{"objectStorage": map[string]any{"endpoint": origin}}
	// The address in clouds.yaml is on the host's loopback.
	addons := map[string]any{"cloudConfig": map[string]any{"Global": map[string]any{"auth-url": api.AuthURL(origin)}}}
	served, _ := defaults["addons"].(map[string]any)
	maps.Copy(addons, served)
	defaults["addons"] = addons
	return defaults
}
