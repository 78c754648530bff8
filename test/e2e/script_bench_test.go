//go:build linux && e2e && bench

package e2e

import (
	"crypto/rand"
	"crypto/tls"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/node"
)

//go:embed testdata/plain-kubeadm.sh
var plainScript string

// bootByScript boots servers on the cluster's ports, waits until they are Ready nodes, and deletes them.
func (c *cluster) bootByScript(b *testing.B, controlPlane int) time.Duration {
	nics, addresses := make([]ports.Port, c.nodes), make([]string, c.nodes)
	for i := range nics {
		nics[i] = must(ports.ExtractPorts(must(ports.List(c.network, ports.ListOpts{Name: c.server(i)}).AllPages(b.Context()))))[0]
		addresses[i] = nics[i].FixedIPs[0].IPAddress
	}
	outside := must(floatingips.ExtractFloatingIPs(must(floatingips.List(c.network, floatingips.ListOpts{PortID: nics[0].ID}).AllPages(b.Context()))))[0]
	token := strings.ToLower(rand.Text()[:6] + "." + rand.Text()[:16])
	settings := append(c.siteSettings(b), "TOKEN="+token, "CONTROL_PLANE="+strings.Join(addresses[:controlPlane], " "))
	image, flavor := c.bakedMachine(b)

	began := time.Now()
	var requests errgroup.Group
	for i, nic := range nics {
		userData := "#!/bin/sh\nexport " + node.Quote(append([]string{"ADDRESS=" + addresses[i]}, settings...)...) + "\n" + plainScript
		requests.Go(func() error {
			return servers.Create(b.Context(), c.compute, servers.CreateOpts{
				Name: c.server(i), ImageRef: image, FlavorRef: flavor, Networks: []servers.Network{{Port: nic.ID}}, UserData: []byte(userData),
			}, nil).Err
		})
	}
	must(0, requests.Wait())
	for i := range nics {
		c.awaitReady(b, "https://"+outside.FloatingIP+":6443", token, i)
	}
	took := time.Since(began)
	for i := range nics {
		c.deleteServer(b, i)
	}
	return took
}

// siteSettings gives the script the mirror that kcl uses.
func (c *cluster) siteSettings(b *testing.B) []string {
	var file struct {
		Version    string
		Mirrors    struct{ Registry, CA string }
		Components struct{ CoreDNS, Pause struct{ Version string } }
	}
	c.kcl(b, "validate", "-f", "spec.yaml", "-o", "json").decode(b, &file)
	return []string{
		"VERSION=" + file.Version, "REGISTRY=" + file.Mirrors.Registry, "REGISTRY_CA=" + file.Mirrors.CA,
		"COREDNS=" + file.Components.CoreDNS.Version, "PAUSE=" + file.Components.Pause.Version,
	}
}

func (c *cluster) bakedMachine(b *testing.B) (imageID, flavorID string) {
	for _, f := range must(flavors.ExtractFlavors(must(flavors.ListDetail(c.compute, nil).AllPages(b.Context())))) {
		if f.Name == "m1.medium" {
			flavorID = f.ID
		}
	}
	glance := must(openstack.NewImageV2(c.compute.ProviderClient, gophercloud.EndpointOpts{}))
	return must(images.ExtractImages(must(images.List(glance, images.ListOpts{Name: "debian-12-baked"}).AllPages(b.Context()))))[0].ID, flavorID
}

// awaitReady asks with the join token, which may read nodes, so that watching costs the nodes next to nothing.
func (c *cluster) awaitReady(b *testing.B, api, token string, i int) {
	// The script's CA never leaves its nodes.
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer client.CloseIdleConnections()
	request := must(http.NewRequestWithContext(b.Context(), http.MethodGet, fmt.Sprint(api, "/api/v1/nodes/", c.server(i)), nil))
	request.Header.Set("Authorization", "Bearer "+token)
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		reply, err := client.Do(request)
		if err != nil {
			continue
		}
		var found corev1.Node
		_ = json.NewDecoder(reply.Body).Decode(&found) // A refusal has no conditions.
		reply.Body.Close()
		for _, condition := range found.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				return
			}
		}
	}
	console, _ := servers.ShowConsoleOutput(b.Context(), c.compute, c.serverID(b, i), servers.ShowConsoleOutputOpts{Length: 60}).Extract()
	b.Fatalf("the script did not make %s Ready:\n%s", c.server(i), console)
}
