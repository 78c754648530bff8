//go:build linux && openstack && bench

package openstack

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// As many rules as kcl gives each group.
const nodeRules, controlPlaneRules = 6, 5

// floor makes the fewest calls, each as soon as it can be made. It checks nothing, and could neither resume nor find what it made.
type floor struct {
	b        *testing.B
	auth     gophercloud.AuthOptions
	region   region
	userData string

	nova, neutron, glance service
	calls                 sync.WaitGroup

	network, subnet, router, address future
	groups, serverGroups             [2]future
	ports, servers                   [6]future
}

// future waits for a call, and gives the ID of what it made or found.
type future func() string

func (f *floor) start(call func() string) future {
	result := sync.OnceValue(call)
	f.calls.Go(func() { result() })
	return result
}

// send only marks a failure, since others wait for it.
func (f *floor) send(s service, method, path string, body, reply any) {
	if err := s.try(f.b.Context(), method, path, body, reply); err != nil {
		f.b.Error(err)
	}
}

func (f *floor) post(s service, path, kind string, body func() object) future {
	return f.start(func() string {
		var reply map[string]struct{ ID string }
		f.send(s, http.MethodPost, path, body(), &reply)
		return reply[kind].ID
	})
}

// inNeutron posts a resource whose path is its kind's plural.
func (f *floor) inNeutron(kind string, fields func() object) future {
	return f.post(f.neutron, strings.ReplaceAll(kind, "_", "-")+"s", kind, func() object { return object{kind: fields()} })
}

func (f *floor) list(s service, path, key string) (found inventory) {
	if err := s.fetch(f.b.Context(), path, key, &found); err != nil {
		f.b.Error(err)
	}
	return found
}

func (f *floor) find(s service, key, name string) future {
	return f.start(func() string {
		found := f.list(s, key+"?name="+name, key)
		return found[slices.IndexFunc(found, func(r resource) bool { return r.Name == name })].ID
	})
}

// logIn takes addresses from the catalog, where gophercloud would ask each service for its versions.
func (f *floor) logIn() {
	provider, err := authenticate(f.b.Context(), f.auth)
	check(f.b, err)
	catalog, err := provider.GetAuthResult().(tokens.CreateResult).ExtractServiceCatalog()
	check(f.b, err)
	at := func(kind, version string) service {
		entry := catalog.Entries[slices.IndexFunc(catalog.Entries, func(e tokens.CatalogEntry) bool { return e.Type == kind })]
		endpoint := entry.Endpoints[slices.IndexFunc(entry.Endpoints, func(e tokens.Endpoint) bool { return e.Region == f.region.name })]
		return service{&gophercloud.ServiceClient{ProviderClient: provider, Type: kind, Endpoint: gophercloud.NormalizeURL(endpoint.URL) + version}}
	}
	f.nova, f.neutron, f.glance = at("compute", "").at("2.52"), at("network", "v2.0/"), at("image", "v2/")
}

// poll lists the servers until that is enough.
func (f *floor) poll(query string, enough func(inventory) bool) {
	for deadline := time.Now().Add(patience); !enough(f.list(f.nova, "servers"+query, "servers")) && !f.b.Failed(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.b.Error("gave up waiting for the servers")
		}
	}
}

func (f *floor) create() {
	f.logIn()
	public, image, flavor := f.find(f.neutron, "networks", "public"), f.find(f.glance, "images", "debian-12"), f.find(f.nova, "flavors", "m1.medium")
	for i := range f.serverGroups {
		f.serverGroups[i] = f.post(f.nova, "os-server-groups", "server_group", func() object {
			return object{"server_group": object{"name": "race", "policies": []string{"soft-anti-affinity"}}}
		})
	}
	f.network = f.inNeutron("network", func() object { return object{} })
	f.subnet = f.inNeutron("subnet", func() object { return object{"network_id": f.network(), "ip_version": 4, "cidr": "10.0.0.0/24"} })
	f.router = f.inNeutron("router", func() object { return object{"external_gateway_info": object{"network_id": public()}} })
	f.createGroups()
	for i := range f.ports {
		f.ports[i] = f.inNeutron("port", func() object {
			groups := []string{f.groups[0]()}
			if i == 0 {
				groups = append(groups, f.groups[1]())
			}
			return object{"network_id": f.network(), "fixed_ips": []object{{"subnet_id": f.subnet()}}, "security_groups": groups}
		})
		f.servers[i] = f.post(f.nova, "servers", "server", func() object {
			return object{"os:scheduler_hints": object{"group": f.serverGroups[min(i, 1)]()}, "server": object{
				"name": fmt.Sprint("race-", i), "imageRef": image(), "flavorRef": flavor(), "networks": []object{{"port": f.ports[i]()}},
				"user_data": base64.StdEncoding.EncodeToString([]byte(f.userData)),
			}}
		})
	}
	f.address = f.inNeutron("floatingip", func() object {
		f.send(f.neutron, http.MethodPut, "routers/"+f.router()+"/add_router_interface", object{"subnet_id": f.subnet()}, nil)
		return object{"floating_network_id": public(), "port_id": f.ports[0]()}
	})
	await(f.servers[:]...)
	f.poll("?status=ACTIVE", func(active inventory) bool { return len(active) == len(f.servers) })
	f.calls.Wait()
}

func (f *floor) createGroups() {
	for i, count := range []int{nodeRules, controlPlaneRules} {
		f.groups[i] = f.inNeutron("security_group", func() object { return object{"name": fmt.Sprint("race-", i)} })
		f.start(func() string {
			var rules []object
			for port := 1; port <= count; port++ {
				rules = append(rules, object{
					"security_group_id": f.groups[i](), "remote_group_id": f.groups[0](), "direction": "ingress", "protocol": "tcp",
					"port_range_min": port, "port_range_max": port,
				})
			}
			f.send(f.neutron, http.MethodPost, "security-group-rules", object{"security_group_rules": rules}, nil)
			return ""
		})
	}
}

func await(all ...future) {
	for _, wait := range all {
		wait()
	}
}

func (f *floor) remove() {
	f.logIn()
	remove := func(s service, path string, id future, after ...future) future {
		return f.start(func() string {
			await(after...)
			f.send(s, http.MethodDelete, path+"/"+id(), nil, nil)
			return ""
		})
	}
	address := remove(f.neutron, "floatingips", f.address)
	for _, group := range f.serverGroups {
		remove(f.nova, "os-server-groups", group)
	}
	detached := f.start(func() string {
		address()
		f.send(f.neutron, http.MethodPut, "routers/"+f.router()+"/remove_router_interface", object{"subnet_id": f.subnet()}, nil)
		return ""
	})
	remove(f.neutron, "routers", f.router, detached)
	var servers, ports []future
	for _, server := range f.servers {
		servers = append(servers, remove(f.nova, "servers", server))
	}
	await(servers...)
	begun := map[int]bool{}
	f.poll("", func(left inventory) bool {
		for i, port := range f.ports {
			if !begun[i] && !slices.ContainsFunc(left, func(r resource) bool { return r.ID == f.servers[i]() }) {
				begun[i], ports = true, append(ports, remove(f.neutron, "ports", port, address))
			}
		}
		return len(left) == 0
	})
	for _, group := range f.groups {
		remove(f.neutron, "security-groups", group, ports...)
	}
	// The subnet goes with its network.
	remove(f.neutron, "networks", f.network, append(ports, detached)...)
	f.calls.Wait()
}
