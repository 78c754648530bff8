//go:build linux && openstack

package openstack

import (
	"net/http"
	"testing"
)

// listLikeKolla gives the project a catalog that has Cinder under a type other than the service_type in Cinder's own settings,
// as Kolla-Ansible does. Cinder then refuses every token that has access rules.
func (p *project) listLikeKolla(t *testing.T) {
	keystone := p.operator.identity
	type endpoint struct {
		ID, URL, Interface string
		Service            string `json:"service_id"`
		Region             string `json:"region_id"`
	}
	cinder := get[[]struct{ ID string }](t, keystone, "services?type=volumev3", "services")[0].ID
	renamed := keystone.create(t, "services", "service", object{"type": "block-storage", "name": "cinder"})
	p.region.name = keystone.create(t, "regions", "region", object{})
	for _, e := range get[[]endpoint](t, keystone, "endpoints?region_id="+defaultPages().name, "endpoints") {
		if e.Service == cinder {
			e.Service = renamed
		}
		if e.URL != authURL {
			e.ID = keystone.create(t, "endpoints", "endpoint", object{"service_id": e.Service, "url": e.URL, "interface": e.Interface, "region_id": p.region.name})
		}
		keystone.call(t, http.MethodPut, "OS-EP-FILTER/projects/"+p.id+"/endpoints/"+e.ID, nil, nil)
	}
}

func TestACinderThatRefusesAccessRulesGetsACredentialWithoutThem(t *testing.T) {
	t.Parallel()
	p := newProject(t, defaultPages())
	p.listLikeKolla(t)
	for addons, want := range map[string]int{"{cinderCSI: false}": http.StatusUnauthorized, "{cinderCSI: true}": 0} {
		// kcl turns the add-ons off unless pods have an address of Keystone. Nothing here calls this one.
		d := p.desk(t, member, object{"addons": object{"cloudConfig": object{"Global": object{"auth-url": "https://keystone.invalid/v3"}}}})
		args := d.createArgs(t, "demo", oneNode+"identity: {mode: application-credential}\naddons: "+addons)
		d.kcl(t, append(args, "--until", "trust")...).is(t, 0)
		cluster := logIn(t, p.clusterCredential(t, d), p.region)
		if err := cluster.volume.try(t.Context(), http.MethodGet, "volumes", nil, nil); status(err) != want {
			t.Errorf("with %s, Cinder answers %v", addons, err)
		}
		d.kcl(t, "delete", "demo", "--yes").is(t, 0)
	}
}

func TestAccessRulesAllowAControllersWorkAndNoMore(t *testing.T) {
	t.Parallel()
	p := newProject(t, defaultPages())
	p.grant(t, member, "load-balancer_member")
	d, before := p.desk(t, member, nil), p.inventory(t)
	d.kcl(t, d.createArgs(t, "demo", oneNode+"identity: {mode: application-credential}")...).is(t, 0)
	created := p.inventory(t)
	id := func(kind string) string { return created.since(before).only(kind)[0].ID }
	cluster := logIn(t, p.clusterCredential(t, d), p.region)
	server := "servers/" + id("server")

	for _, call := range []struct {
		service
		method, path string
		body         any
	}{
		{cluster.compute, http.MethodDelete, server, nil},
		{cluster.compute, http.MethodPost, server + "/action", object{"os-stop": nil}},
		{cluster.compute, http.MethodPost, "servers", object{"server": object{"name": "more", "flavorRef": "2", "imageRef": p.imageID(t)}}},
		{cluster.network, http.MethodPost, "networks", object{"network": object{}}},
		{cluster.network, http.MethodDelete, "networks/" + id("network"), nil},
		{cluster.network, http.MethodPost, "routers", object{"router": object{}}},
		{cluster.network, http.MethodDelete, "routers/" + id("router"), nil},
		{cluster.image, http.MethodPost, "images", object{"name": "more"}},
	} {
		if err := call.try(t.Context(), call.method, call.path, call.body, nil); status(err) != http.StatusUnauthorized {
			t.Errorf("%s %s: want 401, got %v", call.method, call.path, err)
		}
	}
	p.holdsExactly(t, created)

	workAsCloudController(t, cluster, server)
	workAsVolumeDriver(t, cluster, server)
}

func workAsCloudController(t *testing.T, cluster *login, server string) {
	cluster.compute.call(t, http.MethodGet, server, nil, nil)
	port := get[[]struct {
		ID string `json:"port_id"`
	}](t, cluster.compute, server+"/os-interface", "interfaceAttachments")[0].ID
	cluster.network.call(t, http.MethodPut, "ports/"+port, object{"port": object{"allowed_address_pairs": []object{}}}, nil)

	public := get[inventory](t, cluster.network, "networks?name=public", "networks")[0].ID
	address := cluster.network.create(t, "floatingips", "floatingip", object{"floating_network_id": public})
	cluster.network.call(t, http.MethodDelete, "floatingips/"+address, nil, nil)

	group := cluster.network.create(t, "security-groups", "security_group", object{"name": "service"})
	cluster.network.create(t, "security-group-rules", "security_group_rule", object{"security_group_id": group, "direction": "ingress"})
	cluster.network.call(t, http.MethodDelete, "security-groups/"+group, nil, nil)

	subnet := get[inventory](t, cluster.network, "subnets?name=demo", "subnets")[0].ID
	balancer := "lbaas/loadbalancers/" + cluster.loadBalancer.create(t, "lbaas/loadbalancers", "loadbalancer", object{"vip_subnet_id": subnet})
	awaitField(t, cluster.loadBalancer, balancer, "loadbalancer", "provisioning_status", "ACTIVE")
	cluster.loadBalancer.call(t, http.MethodDelete, balancer, nil, nil)
}

func workAsVolumeDriver(t *testing.T, cluster *login, server string) {
	id := cluster.volume.create(t, "volumes", "volume", object{"size": 1})
	volume := "volumes/" + id
	awaitField(t, cluster.volume, volume, "volume", "status", "available")
	cluster.compute.create(t, server+"/os-volume_attachments", "volumeAttachment", object{"volumeId": id})
	awaitField(t, cluster.volume, volume, "volume", "status", "in-use")
	cluster.compute.call(t, http.MethodDelete, server+"/os-volume_attachments/"+id, nil, nil)
	awaitField(t, cluster.volume, volume, "volume", "status", "available")
	cluster.volume.call(t, http.MethodDelete, volume, nil, nil)
}
