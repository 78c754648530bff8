package converge_test

import (
	"encoding/base64"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/conftest"
	"example.com/kcl/internal/testkit/fixture"
)

const smallest = "name: demo\nimage: debian-12\nflavor: m1.medium\nworkers: []\n" +
	"addons: {cloudConfig: {Global: {auth-url: 'https://keystone.invalid/v3'}}}\n"

func envOn(t *testing.T, options api.Options) session.Env {
	options.FilesDir = t.TempDir()
	cloud := api.New(options)
	server := httptest.NewServer(cloud)
	t.Cleanup(func() {
		server.Close()
		cloud.Close()
	})
	variables := map[string]string{"OS_CLIENT_CONFIG_FILE": filepath.Join(t.TempDir(), "clouds.yaml"), "OS_CLOUD": api.MemberCloud}
	fixture.Must(0, os.WriteFile(variables["OS_CLIENT_CONFIG_FILE"], fixture.Must(cloud.CloudsYAML(server.URL, nil)), 0o600))
	return session.Env{Home: state.Home(t.TempDir()), Getenv: func(name string) string { return variables[name] }, Log: slog.New(slog.DiscardHandler)}
}

// cloudConfOf makes a cluster's servers, and returns the cloud.conf that its add-ons would get.
func cloudConfOf(t *testing.T, env session.Env, file string) conftest.Config {
	doc := fixture.Must(clusterfile.Parse("c.yaml", strings.NewReader(smallest+file)))
	op, _, err := create.PlanFile(t.Context(), env, doc, preflight.Options{Until: "servers"})
	fixture.Must(0, err)
	fixture.Must(0, op.Run(t.Context(), engine.Options{Events: func(engine.Event) {}}))
	fixture.Must(0, op.Close())

	op = operation.New(env, plan.Create, "demo", true)
	c := fixture.Must(preflight.ForCreate(t.Context(), env, op, doc, preflight.Options{DryRun: true}))
	// Preflight wanted an address that nodes could reach, and this test wants kcl's own.
	c.File.Addons.CloudConfig = nil
	installer := converge.AddonInstaller(op.Graph, env.Clients(op.Store), c.Project, c.Identity)
	data := fixture.Must(installer.Configure(t.Context())).Secret().Object["data"].(map[string]any)
	return fixture.Must(conftest.Read(string(fixture.Must(base64.StdEncoding.DecodeString(data["cloud.conf"].(string))))))
}

func TestCloudConfLogsInWithEachKindOfCredential(t *testing.T) {
	for _, identity := range []string{
		"{trusteeAdmin: sandbox-trustee-admin, trusteeDomain: trustees}", "{trustee: sandbox-trustee}",
		"{mode: application-credential}", "{mode: supplied, credential: sandbox-colleague}",
	} {
		t.Run(identity, func(t *testing.T) {
			t.Parallel()
			conf := cloudConfOf(t, envOn(t, api.Options{}), "identity: "+identity)
			if g := conf.Global; g.Region != api.Region || g.OS_Endpoint_Type != "public" || !strings.HasSuffix(g.Auth_URL, "/v3") || conf.LoadBalancer.Subnet_ID == "" {
				t.Errorf("got %+v", conf)
			}
			if servers, err := conf.Servers(t.Context()); err != nil || len(servers) != 1 {
				t.Errorf("servers: %v, %v", servers, err)
			}
		})
	}
}

func TestInternalNetworkIsNamedAsNeutronHasItNowEvenIfTheFileGaveItsID(t *testing.T) {
	t.Parallel()
	env := envOn(t, api.Options{ExistingNetworks: true})
	config, entry, err := env.Entry("", nil)
	neutron := fixture.Must(env.Connect(t.Context(), fixture.Must(config, err), entry)).Cloud.Network
	id := fixture.Must(networks.ExtractNetworks(fixture.Must(networks.List(neutron, networks.ListOpts{Name: "office"}).AllPages(t.Context()))))[0].ID
	for _, name := range []string{"office", `办公室 "2"; #1`} {
		fixture.Must(0, networks.Update(t.Context(), neutron, id, networks.UpdateOpts{Name: &name}).Err)
		conf := cloudConfOf(t, env, "network: {existing: "+id+", additional: [storage]}")
		if got := conf.Networking.Internal_Network_Name; !slices.Equal(got, []string{name}) {
			t.Errorf("got %q, want %q", got, name)
		}
	}
}

func TestAnotherMembersCloudsYAMLDoesNotRewriteAFinishedClustersCloudConf(t *testing.T) {
	t.Parallel()
	env := envOn(t, api.Options{})
	path := env.Getenv("OS_CLIENT_CONFIG_FILE")
	careful := fixture.Must(os.ReadFile(path))
	fixture.Must(0, os.WriteFile(path, []byte(strings.Replace(string(careful), "  sandbox:\n", "  sandbox:\n    verify: false\n", 1)), 0o600))
	cloudConfOf(t, env, "")
	store := fixture.Must(env.Home.List("demo"))[0]
	for _, c := range []struct {
		created bool
		want    string
	}{{true, "true"}, {false, ""}} {
		fixture.Must(0, os.WriteFile(path, careful, 0o600))
		fixture.Must(0, store.Update(func(r *state.Cluster) { r.Milestones[state.CreateFinished] = c.created }))
		fixture.Must(0, store.Persist())
		if got := cloudConfOf(t, env, "").Global.TLS_Insecure; got != c.want {
			t.Errorf("created %t: tls-insecure is %q", c.created, got)
		}
	}
}
