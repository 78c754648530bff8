//go:build linux && openstack && bench

package openstack

import (
	_ "embed"
	"maps"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/testkit/figures"
)

//go:embed testdata/six-nodes.tf
var terraformFile string

const raceRounds = 5

// contender makes the cloud's resources for six nodes, and removes them.
type contender struct{ create, remove func() }

// BenchmarkSixNodes gives kcl, Terraform and the floor their turns in one project. The first round only warms the services up.
func BenchmarkSixNodes(b *testing.B) {
	var requests figures.Requests
	p, t := newProject(b, defaultPages()), figures.Set{}
	p.region.name = "Counted-" + p.id
	front := p.countedRegion(b, &requests)
	d := p.desk(b, member, nil)
	d.write(b, "clouds.yaml", strings.ReplaceAll(d.read(b, "clouds.yaml"), authURL, front))
	create := d.createArgs(b, "race", "identity: {mode: none}\nworkers: [{count: 5}]\n")
	// All three send a worker's user-data.
	rendered := d.kcl(b, "render", "-f", "race.yaml", "--node", "node-1")
	rendered.is(b, 0, "#cloud-config")
	d.write(b, "user-data", rendered.output)
	d.write(b, "main.tf", terraformFile)
	least := &floor{b: b, auth: p.accounts[member], region: p.region, userData: rendered.output}
	least.auth.IdentityEndpoint = front
	contenders := map[string]contender{
		"kcl":       {func() { d.kcl(b, create...).is(b, 0) }, func() { d.kcl(b, "delete", "race", "--yes").is(b, 0) }},
		"terraform": {func() { d.terraform(b, "apply") }, func() { d.terraform(b, "destroy") }},
		"floor":     {least.create, least.remove},
	}
	names, before := slices.Sorted(maps.Keys(contenders)), p.inventory(b)
	for round := range raceRounds + 1 {
		measure := func(name string, work func()) {
			requests.Take()
			began := time.Now()
			work()
			if took, asked := time.Since(began), requests.Take(); round > 0 {
				t.Add(name+"-s", took.Seconds())
				t.Add(name+"-requests", float64(len(asked)))
			} else {
				b.Log(name, took.Round(100*time.Millisecond), regexp.MustCompile(`/[0-9a-f-]{32,}|/v2\.[01]`).ReplaceAllString(strings.Join(asked, ", "), ""))
			}
		}
		for i := range names {
			name := names[(round+i)%len(names)]
			measure(name+"-create", contenders[name].create)
			p.holdsSixNodes(b, before)
			measure(name+"-delete", contenders[name].remove)
			p.holdsExactly(b, before)
		}
	}
	t.Report(b)
	for _, verb := range []string{"-create", "-delete"} {
		t.Ratio(b, "kcl"+verb+"-s", "terraform"+verb+"-s")
		t.Ratio(b, "kcl"+verb+"-s", "floor"+verb+"-s")
		t.Ratio(b, "kcl"+verb+"-requests", "terraform"+verb+"-requests")
	}
}

// holdsSixNodes shows that the contenders do the same work. Each group has two rules of Neutron's own.
func (p *project) holdsSixNodes(b *testing.B, before inventory) {
	made := p.inventory(b).since(before)
	want := map[string]int{
		"network": 1, "subnet": 1, "router": 1, "port": 7, "floatingip": 1, "security_group": 2, "security_group_rule": 2*2 + nodeRules + controlPlaneRules,
		"server_group": 2, "server": 6,
	}
	if !maps.Equal(made.counts(), want) || slices.ContainsFunc(made.only("server"), func(r resource) bool { return r.Status != "ACTIVE" }) {
		b.Fatalf("want %v, got %v: %v", want, made.counts(), made)
	}
}

// countedRegion makes the project's region. It has a proxy before each service, so that only the contenders' own requests count. It returns Keystone's.
func (p *project) countedRegion(b *testing.B, requests *figures.Requests) (front string) {
	keystone := p.operator.identity
	keystone.create(b, "regions", "region", object{"id": p.region.name})
	for _, endpoint := range get[[]struct {
		URL       string
		ServiceID string `json:"service_id"`
	}](b, keystone, "endpoints?interface=public&region_id=RegionOne", "endpoints") {
		host, path, _ := strings.Cut(strings.TrimPrefix(endpoint.URL, "http://"), "/")
		proxy := httptest.NewServer(requests.Around(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: host})))
		b.Cleanup(proxy.Close)
		address := strings.TrimSuffix(proxy.URL+"/"+path, "/")
		keystone.create(b, "endpoints", "endpoint", object{"service_id": endpoint.ServiceID, "region_id": p.region.name, "interface": "public", "url": address})
		if endpoint.URL == authURL {
			front = address
		}
	}
	return front
}

func (d desk) read(b *testing.B, name string) string {
	text, err := os.ReadFile(d.dir + "/" + name)
	check(b, err)
	return string(text)
}

// terraform needs no init, as its provider is loaded from the directory that holds the binary.
func (d desk) terraform(b *testing.B, verb string) {
	tools := os.Getenv("KCL_TEST_TERRAFORM")
	d.write(b, ".terraformrc", `provider_installation {
		dev_overrides { "terraform-provider-openstack/openstack" = "`+tools+`" }
	}`)
	cmd := exec.CommandContext(b.Context(), tools+"/terraform", verb, "-auto-approve", "-input=false", "-no-color")
	cmd.Dir, cmd.Env = d.dir, []string{"HOME=" + d.dir, "OS_CLOUD=" + d.account, "CHECKPOINT_DISABLE=1"}
	if output, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
