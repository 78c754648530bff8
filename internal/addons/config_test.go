package addons

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/conftest"
)

func TestMain(m *testing.M) {
	// A fixed seed, which -rapid.seed overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func someCloud() Cloud {
	return Cloud{
		ID: "kcl-demo-0123", NetworkName: "demo", SubnetID: "the-subnet",
		Login: cloudconf.Section{"auth-url": {"https://keystone/v3"}, "user-id": {"u"}, "password": {"hush-hush"}, "tenant-id": {"p"}},
		Choices: state.Choices{
			ExternalNetwork: state.Named{ID: "outside"}, BalancerProvider: "amphora",
			Addons: state.Addons{CloudController: true, CinderCSI: true, Ingress: true, CA: "the CA"},
		},
	}
}

type ingressFileKeys struct {
	ClusterName string            `yaml:"cluster-name"`
	OpenStack   map[string]string `yaml:"openstack"`
	Octavia     map[string]any    `yaml:"octavia"`
}

func readIngress(config Config) (file ingressFileKeys) {
	must(0, yaml.Unmarshal([]byte(config.files[ingressFile]), &file))
	return file
}

func TestAnyTextReachesTheAddonsAsItWas(t *testing.T) {
	awkward := rapid.SampledFrom([]string{`"`, `\`, `\n`, "\n", "\t", " ", "#", ";", "=", "'", "[Global]", "\\\n", "项目", "\ufeff", "\ufffd", "\u2028", "\x1b", "$(x)"})
	text := rapid.Map(rapid.SliceOfN(rapid.OneOf(awkward, rapid.String()), 1, 6), func(parts []string) string { return strings.Join(parts, "") }).
		Filter(func(s string) bool { return s != "" && !strings.ContainsAny(s, "\r\x00") })
	rapid.Check(t, func(t *rapid.T) {
		password, region, network, public := text.Draw(t, "password"), text.Draw(t, "region"), text.Draw(t, "network"), rapid.SliceOf(text).Draw(t, "public")
		class := text.Filter(func(s string) bool {
			_, keys := cloudconf.Lookup(cloudconf.Class + ` "` + s + `"`)
			return keys != nil
		}).Draw(t, "class")
		c := someCloud()
		c.Login["password"], c.Login["region"], c.NetworkName = []string{password}, []string{region}, network
		c.Overrides = cloudconf.File{cloudconf.Networking: {"public-network-name": public}, cloudconf.Class + ` "` + class + `"`: {"floating-subnet": {network}}}
		config := must(Configure(c))
		got, err := conftest.Read(config.files[confFile])
		if err != nil || got.Global.Password != password || got.Global.Region != region || !slices.Equal(got.Networking.Internal_Network_Name, []string{network}) ||
			!slices.Equal(got.Networking.Public_Network_Name, public) || got.LoadBalancerClass[class].Floating_Subnet != network {
			t.Fatalf("%v: %s was read as %+v", err, config.files[confFile], got)
		}
		if login := readIngress(config).OpenStack; login["password"] != password || login["region"] != region {
			t.Fatalf("%s was read as %q", config.files[ingressFile], login)
		}
	})
}

func TestLoadBalancerSettingsFitTheCloud(t *testing.T) {
	const usual = `create-monitor=true floating-network-id=outside lb-provider=amphora manage-security-groups=true member-subnet-id=the-subnet subnet-id=the-subnet`
	const ovn = `create-monitor=true floating-network-id=outside lb-method=SOURCE_IP_PORT lb-provider=ovn manage-security-groups=true member-subnet-id=the-subnet provider-requires-serial-api-calls=true subnet-id=the-subnet`
	override := func(key, value string) func(*Cloud) {
		return func(c *Cloud) { c.Overrides = cloudconf.File{cloudconf.LoadBalancer: {key: {value}}} }
	}
	for name, c := range map[string]struct {
		edit func(*Cloud)
		want string
	}{
		"amphora":            {func(*Cloud) {}, usual},
		"no Octavia":         {func(c *Cloud) { c.Choices.BalancerProvider = "" }, "enabled=false"},
		"ovn":                {func(c *Cloud) { c.Choices.BalancerProvider = "ovn" }, ovn},
		"ovn by override":    {override("lb-provider", "ovn"), ovn},
		"an override":        {override("create-monitor", "no"), strings.Replace(usual, "true", "no", 1)},
		"no security groups": {func(c *Cloud) { c.Choices.NoSecurityGroups = true }, strings.Replace(usual, "groups=true", "groups=false", 1)},
		"no floating IPs":    {func(c *Cloud) { c.Choices.ExternalNetwork.ID = "" }, strings.Replace(usual, "floating-network-id=outside", "internal-lb=true", 1)},
	} {
		cloud := someCloud()
		c.edit(&cloud)
		text := must(Configure(cloud)).files[confFile]
		must(conftest.Read(text))
		_, section, _ := strings.Cut(text, "[LoadBalancer]\n")
		section, _, _ = strings.Cut(section, "\n\n")
		if got := strings.NewReplacer(" = ", "=", `"`, "", "\n", " ").Replace(section); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestIngressGetsTheExternalNetworksIDAndSharesNoSecurityGroup(t *testing.T) {
	got := readIngress(must(Configure(someCloud())))
	if got.ClusterName != "kcl-demo-0123" || got.OpenStack["project-id"] != "p" || got.OpenStack["tenant-id"] != "" || got.Octavia["provider"] != "amphora" ||
		got.Octavia["floating-network-id"] != "outside" || got.Octavia["subnet-id"] != "the-subnet" || got.Octavia["manage-security-groups"] != false {
		t.Errorf("got %+v", got)
	}
}
