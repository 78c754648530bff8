package api

import (
	"errors"
	"net/http"

	"example.com/kcl/internal/sandbox/api/rest"
)

const (
	neutronPath = "/network/v2.0/"
	novaPath    = "/compute/v2.1/"
	officeName  = "office"
)

// seed creates the resources that the options say exist already, as their owners would have.
func (c *Cloud) seed() error {
	if !c.options.ExistingNetworks && !c.options.Bastion {
		return nil
	}
	for _, r := range c.regions {
		member, admin := c.insider(MemberCloud, r.Prefix), c.insider(AdminCloud, r.Prefix)
		office := member.addOffice()
		if c.options.ExistingNetworks {
			member.addNetwork("twin", false, rest.Object{"cidr": "192.168.61.0/24"})
			member.addNetwork("twin", false, rest.Object{"cidr": "192.168.62.0/24"})
			admin.addNetwork("storage", true, rest.Object{"cidr": "172.20.0.0/24", "gateway_ip": nil})
		}
		var err error
		if c.options.Bastion && r.Name == Region {
			c.bastion, err = c.addBastion(member, office)
		}
		if err := errors.Join(err, member.err, admin.err); err != nil {
			return err
		}
	}
	return nil
}

func (in *insider) addNetwork(name string, shared bool, subnet rest.Object) (networkID, subnetID string) {
	networkID = in.create(neutronPath+"networks", "network", rest.Object{"name": name, "shared": shared}).ID
	subnet["name"], subnet["network_id"], subnet["ip_version"] = name, networkID, 4
	return networkID, in.create(neutronPath+"subnets", "subnet", subnet).ID
}

func (in *insider) externalNetwork() string {
	return in.first(neutronPath+"networks?router:external=true", "networks").ID
}

// addOffice returns the ID of a network that is routed to the external one.
func (in *insider) addOffice() string {
	network, subnet := in.addNetwork(officeName, false, rest.Object{"cidr": "192.168.50.0/24"})
	router := in.create(neutronPath+"routers", "router", rest.Object{
		"name": officeName, "external_gateway_info": rest.Object{"network_id": in.externalNetwork()},
	})
	in.call(http.MethodPut, neutronPath+"routers/"+router.ID+"/add_router_interface", rest.Object{"subnet_id": subnet})
	return network
}
