package cli

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

const (
	// plainCluster uses neither Octavia nor Cinder by itself.
	plainCluster = "workers: [{count: 1}]\nidentity: {mode: none}\n"
	csiKey       = "cinder.csi.openstack.org/cluster"
	csiWords     = "Created by OpenStack Cinder CSI driver"
)

type fields = map[string]any

// roomyWorld is quick, has quota for several clusters, and short pages.
func roomyWorld(t *testing.T, profiles ...string) *world {
	options := profile(t, profiles...)
	options.BuildTime, options.DeleteTime, options.PageSize = time.Millisecond, time.Millisecond, 4
	options.Quota = map[string]int{"volumes": 100, "security_group": 100, "security_group_rule": 1000, "floatingip": 100, "port": 200}
	return startWorld(t, options)
}

// controllers makes what a cluster's add-ons would, in their words.
type controllers struct {
	*world
	login *cloud.Session
	// unique is the name that the add-ons are told.
	id, unique, subnet, external string
}

// withAddons creates a cluster whose state says that it has every add-on.
func (w *world) withAddons(name, rest string) controllers {
	w.Helper()
	w.create(strings.Replace(minimal, "demo", name, 1)+plainCluster+rest).is(w.T, 0)
	stores, err := state.Home(w.env["KCL_HOME"]).List(name)
	w.check(err)
	w.check(stores[0].Persist())
	w.check(stores[0].Update(func(c *state.Cluster) {
		c.Milestones[state.AddonApplied] = true
		c.Choices.Addons = state.Addons{CloudController: true, CinderCSI: true, Ingress: true}
	}))
	record := stores[0].Cluster()
	c := controllers{world: w, login: w.session(api.MemberCloud), id: record.ID, unique: "kcl-" + name + "-" + record.ID}
	c.external = get[planted](w, c.login.Network, "networks", "networks?router:external=true")[0].ID
	c.subnet = c.nodePort(name).FixedIPs[0].Subnet
	return c
}

// planted has what tests need of any resource.
type planted struct {
	ID       string
	VIP      string `json:"vip_port_id"`
	Status   string
	Progress string `json:"provisioning_status"`
	Network  string `json:"network_id"`
	FixedIPs []struct {
		Subnet string `json:"subnet_id"`
	} `json:"fixed_ips"`
}

func (c controllers) mark(name string) string { return "kcl cluster " + name + " id " + c.id }

func (c controllers) nodePort(name string) planted {
	return get[planted](c.world, c.login.Network, "ports", "ports?name="+name+"-node-0&description="+strings.ReplaceAll(c.mark(name), " ", "+"))[0]
}

func (c controllers) send(client *gophercloud.ServiceClient, method, path, key string, body fields) planted {
	c.Helper()
	var reply map[string]planted
	opts := &gophercloud.RequestOpts{JSONResponse: &reply, OkCodes: []int{200, 201, 202}}
	if body != nil {
		opts.JSONBody = fields{key: body}
	}
	response, err := client.Request(c.Context(), method, client.ServiceURL(path), opts)
	c.check(cloud.Explain(err))
	c.check(response.Body.Close())
	return reply[key]
}

// plant makes a resource, and waits until it is at rest.
func (c controllers) plant(client *gophercloud.ServiceClient, path, key string, body fields) planted {
	c.Helper()
	made := c.send(client, http.MethodPost, path, key, body)
	for deadline := time.Now().Add(time.Minute); made.Status == "creating" || made.Progress == "PENDING_CREATE"; time.Sleep(2 * time.Millisecond) {
		if made = c.send(client, http.MethodGet, path+"/"+made.ID, key, nil); time.Now().After(deadline) {
			c.Fatalf("%s %s does not come to rest", key, made.ID)
		}
	}
	return made
}

func (c controllers) balancer(name string, tags ...string) planted {
	return c.plant(c.login.LoadBalancer, "lbaas/loadbalancers", "loadbalancer", fields{
		"name": name, "vip_subnet_id": c.subnet, "tags": append([]string{}, tags...),
		"listeners": []fields{{"protocol": "TCP", "protocol_port": 80}},
	})
}

func (c controllers) address(description, port string) planted {
	body := fields{"floating_network_id": c.external, "description": description}
	if port != "" {
		body["port_id"] = port
	}
	return c.plant(c.login.Network, "floatingips", "floatingip", body)
}

func (c controllers) serviceName(name string) string {
	return "kube_service_" + c.unique + "_default_" + name
}

func (c controllers) serviceWords() string {
	return "Floating IP for Kubernetes external service default/web from cluster " + c.unique
}

func (c controllers) ingressWords() string {
	return "Floating IP for Kubernetes ingress shop in namespace default from cluster " + c.unique
}

func (c controllers) service(name string) planted {
	balancer := c.balancer(c.serviceName(name), c.serviceName(name))
	c.address(c.serviceWords(), balancer.VIP)
	return balancer
}

func (c controllers) group(description string) planted {
	return c.plant(c.login.Network, "security-groups", "security_group", fields{"name": "lb-sg", "description": description})
}

func (c controllers) serviceGroup() planted {
	return c.group("Security Group for default/web Service LoadBalancer in cluster " + c.unique)
}

// expose makes a Service and an Ingress, with their groups on a node's port.
func (c controllers) expose(name string) {
	c.service("web")
	c.address(c.ingressWords(), c.balancer("kube_ingress_"+c.unique+"_default_shop").VIP)
	groups := []string{c.serviceGroup().ID, c.group("Security group created for Ingress default/shop from cluster " + c.unique).ID}
	c.send(c.login.Network, http.MethodPut, "ports/"+c.nodePort(name).ID, "port", fields{"security_groups": groups})
}

// claim makes a volume as the CSI driver does. from is empty, or a key and an ID.
func (c controllers) claim(name string, from ...string) string {
	body := fields{"name": name, "size": 1, "description": csiWords, "metadata": fields{csiKey: c.unique}}
	if len(from) > 0 {
		body[from[0]] = from[1]
	}
	return c.plant(c.login.Volume, "volumes", "volume", body).ID
}

func (c controllers) snapshot(volume string, metadata fields) string {
	return c.plant(c.login.Volume, "snapshots", "snapshot", fields{"name": "snapshot-1", "volume_id": volume, "metadata": metadata}).ID
}

// store makes a volume, its snapshot, and a volume from that.
func (c controllers) store() []string {
	volume := c.claim("pvc-1")
	snapshot := c.snapshot(volume, fields{csiKey: c.unique})
	return []string{volume, snapshot, c.claim("pvc-2", "snapshot_id", snapshot)}
}

func (w *world) loseState() { w.env["KCL_HOME"] = w.TempDir() }

// leaves demands that the cloud holds what it did before, and beside that only these.
func (w *world) leaves(before []api.Resource, ids ...string) {
	w.Helper()
	want := slices.DeleteFunc(w.cloud.Resources(), func(r api.Resource) bool { return !slices.Contains(before, r) && !slices.Contains(ids, r.ID) })
	if len(want) != len(before)+len(ids) {
		w.Fatalf("something that was to stay is gone: want %v and %v, got %v", before, ids, want)
	}
	w.hasOnly(want)
}
