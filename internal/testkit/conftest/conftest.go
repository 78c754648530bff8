// Package conftest reads cloud.conf as the cloud controller and Cinder CSI do,
// for tests. Its keys are those of cloud-provider-openstack 1.34, written down
// apart from the ones that kcl checks against.
package conftest

import (
	"context"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"gopkg.in/gcfg.v1"
)

// Config has a field for each key. gcfg reads - in a key as _ in a name, and ignores case.
//
//nolint:revive,staticcheck // The names are the keys.
type Config struct {
	Global struct {
		Auth_URL, Region, OS_Endpoint_Type, CA_File, TLS_Insecure                             string
		User_ID, Username, Password, Tenant_ID, Tenant_Name                                   string
		Trust_ID, Trustee_ID, Trustee_Password                                                string
		Application_Credential_ID, Application_Credential_Name, Application_Credential_Secret string
	}
	Networking struct {
		Internal_Network_Name, Public_Network_Name []string
		IPv6_Support_Disabled                      bool
		Address_Sort_Order                         string
	}
	LoadBalancer struct {
		Floating_Network_ID, Floating_Subnet_ID, Floating_Subnet, Floating_Subnet_Tags, Network_ID, Subnet_ID, Member_Subnet_ID string

		LB_Version, LB_Method, LB_Provider, Node_Selector, Flavor_ID, Availability_Zone string
		Ingress_Hostname_Suffix, Container_Store, Default_TLS_Container_Ref             string
		Enabled, Create_Monitor, Manage_Security_Groups, Internal_LB, Cascade_Delete    bool
		Enable_Ingress_Hostname, Provider_Requires_Serial_API_Calls                     bool
		Monitor_Delay, Monitor_Timeout                                                  Duration
		Monitor_Max_Retries, Monitor_Max_Retries_Down                                   uint
		Max_Shared_LB                                                                   int
	}
	LoadBalancerClass map[string]*struct {
		Floating_Network_ID, Floating_Subnet_ID, Floating_Subnet, Floating_Subnet_Tags, Network_ID, Subnet_ID, Member_Subnet_ID string
	}
	BlockStorage struct {
		Node_Volume_Attach_Limit                                       int64
		Rescan_On_Resize, Ignore_Volume_AZ, Ignore_Volume_Microversion bool
	}
	Metadata struct {
		Search_Order    string
		Request_Timeout Duration
	}
}

// Duration is written as Go writes one.
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = time.ParseDuration(string(text))
	return err
}

// Read is stricter than the add-ons: a key that they would ignore is an error.
func Read(text string) (Config, error) {
	var c Config
	c.LoadBalancer.Enabled = true
	err := gcfg.ReadStringInto(&c, text)
	return c, err
}

// Servers logs in with nothing but the file's values, and lists the project's servers.
func (c Config) Servers(ctx context.Context) ([]servers.Server, error) {
	g := c.Global
	auth := gophercloud.AuthOptions{
		IdentityEndpoint: g.Auth_URL, UserID: g.User_ID, Username: g.Username, Password: g.Password, TenantID: g.Tenant_ID, TenantName: g.Tenant_Name,
		ApplicationCredentialID: g.Application_Credential_ID, ApplicationCredentialName: g.Application_Credential_Name,
		ApplicationCredentialSecret: g.Application_Credential_Secret,
	}
	if g.Trust_ID != "" {
		auth.UserID, auth.Password, auth.Scope = g.Trustee_ID, g.Trustee_Password, &gophercloud.AuthScope{TrustID: g.Trust_ID}
	}
	provider, err := openstack.AuthenticatedClient(ctx, auth)
	if err != nil {
		return nil, err
	}
	nova, err := openstack.NewComputeV2(provider, gophercloud.EndpointOpts{Region: g.Region, Availability: gophercloud.Availability(g.OS_Endpoint_Type)})
	if err != nil {
		return nil, err
	}
	pages, err := servers.List(nova, nil).AllPages(ctx)
	if err != nil {
		return nil, err
	}
	return servers.ExtractServers(pages)
}
