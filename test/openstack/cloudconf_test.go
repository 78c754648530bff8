//go:build linux && openstack

package openstack

import (
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"testing"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/provision/credential"
	cloudresource "example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/conftest"
)

// withAddons turns on the add-ons that read cloud.conf. Preflight wants an address of Keystone that nodes could reach, and cloudConf leaves it out again.
const withAddons = "\naddons: {cloudController: true, cinderCSI: true, cloudConfig: {Global: {auth-url: 'https://keystone.invalid/v3'}}}"

// cloudConfListsServers logs in with nothing but cloud.conf, and demands that many servers, each on the network that the file names.
func (d desk) cloudConfListsServers(t *testing.T, want int) {
	t.Helper()
	conf, err := conftest.Read(d.cloudConf(t))
	check(t, err)
	servers, err := conf.Servers(t.Context())
	check(t, err)
	found := map[string]bool{}
	for _, server := range servers {
		found[server.Name] = server.Addresses[conf.Networking.Internal_Network_Name[0]] != nil
	}
	for node := range want {
		if len(servers) != want || !found[fmt.Sprint("demo-node-", node)] {
			t.Fatalf("the login in cloud.conf sees %+v", servers)
		}
	}
}

// cloudConf makes the file of the desk's cluster, whose servers have no machine that could be sent it.
func (d desk) cloudConf(t testing.TB) string {
	stores, err := state.Home(d.dir + "/state").List("demo")
	check(t, err)
	record, log := stores[0].Cluster(), slog.New(slog.DiscardHandler)
	config, err := cloud.LoadConfig(func(name string) string {
		return map[string]string{"OS_CLIENT_CONFIG_FILE": d.dir + "/clouds.yaml"}[name]
	})
	check(t, err)
	entry := func(name string) *cloud.Entry {
		e, err := config.Entry(name, "")
		check(t, err)
		return e
	}
	session, err := entry(d.account).Connect(t.Context(), log)
	check(t, err)
	project := cloudresource.NewInventory(session)
	credentials := credential.Manager{Session: session, Login: func(ctx context.Context, name string) (*cloud.Login, error) {
		return entry(name).Login(ctx, log)
	}}
	identity, err := credentials.Choose(t.Context(), record.Spec.Identity)
	check(t, err)

	place := addons.Cloud{SubnetID: record.SubnetID, Choices: record.Choices}
	place.Login, err = credentials.PodLogin(identity, record.Credential, record.Choices.Addons.Keystone)
	check(t, err)
	place.NetworkName, err = project.NetworkName(t.Context(), cloudresource.Owner{Name: record.Name, ID: record.ID}, nil)
	check(t, err)
	made, err := addons.Configure(place)
	check(t, err)
	text, err := base64.StdEncoding.DecodeString(made.Secret().Object["data"].(map[string]any)["cloud.conf"].(string))
	check(t, err)
	return string(text)
}
