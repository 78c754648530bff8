//go:build linux && openstack

package openstack

import (
	"net"
	"os"
	"testing"
	"time"
)

func TestFromRealKeystoneToAReadyCluster(t *testing.T) {
	t.Parallel()
	p := newProject(t, smallPages())
	siteDefaults := startHypervisor(t, p).siteDefaults()
	siteDefaults["identity"] = p.trusteeDefaults()["identity"]
	d, before := p.desk(t, member, siteDefaults), p.inventory(t)
	d.write(t, "demo.yaml", "name: demo\nimage: debian-12\nflavor: "+realFlavor+"\nworkers: [{name: default, count: 1}]\n")

	d.kcl(t, "create", "--yes", "-f", "demo.yaml").is(t, 0, "pod-network: ok", "dns: ok", "Cluster demo is ready.")

	nodes := d.kcl(t, "ssh", "node-0", "--", `sudo kubectl get nodes -o jsonpath='{range .items[*]}`+
		`{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.spec.providerID};{end}'`)
	servers := p.inventory(t).only("server")
	if len(servers) != 2 {
		t.Fatalf("Nova has the servers %v", servers)
	}
	for _, server := range servers {
		nodes.is(t, 0, server.Name+" True openstack:///"+server.ID+";")
	}
	// The sandbox's own drives have neither.
	d.kcl(t, "ssh", "node-1", "--", "sudo cat /var/lib/cloud/seed/config_drive/openstack/latest/meta_data.json").
		is(t, 0, p.id, "demo-node-1.novalocal")
	p.onlyOpenedPortsAnswer(t)

	d.kcl(t, "logs", "node-0").is(t, 0, "kubelet")
	d.kcl(t, "logs", "node-1", "--console", "-n", "-1").is(t, 0, "Cloud-init", "DataSourceConfigDrive")

	d.kcl(t, "delete", "demo", "--yes").is(t, 0, "is deleted")
	p.holdsExactly(t, before)
}

// onlyOpenedPortsAnswer shows that Neutron's floating IP and security groups decide where packets go.
func (p *project) onlyOpenedPortsAnswer(t *testing.T) {
	t.Helper()
	const api, kubelet = "6443", "10250"
	address := get[[]struct {
		Address string `json:"floating_ip_address"`
	}](t, p.operator.network, "floatingips?project_id="+p.id, "floatingips")[0].Address
	dial := func(port string, limit time.Duration) error {
		connection, err := net.DialTimeout("tcp", net.JoinHostPort(address, port), limit)
		if err != nil {
			return err
		}
		return connection.Close()
	}
	check(t, dial(api, time.Minute))
	if err := dial(kubelet, 2*time.Second); !os.IsTimeout(err) {
		t.Errorf("want a connection to kubelet from outside to be dropped, got %v", err)
	}
}
