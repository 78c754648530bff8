package cloudtest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// The outcomes of a stage.
const (
	Passed      = "passed"
	Failed      = "failed"
	Interrupted = "interrupted"
	Skipped     = "skipped"
)

// Report says what the test did. It holds no secret, and neither names nor locates the cloud, the project or the user.
type Report struct {
	Version string      `json:"version"`
	Passed  bool        `json:"passed"`
	Facts   []plan.Fact `json:"facts"`
	Stages  []Stage     `json:"stages"`
}

// Stage is the result of one operation.
type Stage struct {
	Name    string        `json:"name"`
	Outcome string        `json:"outcome"`
	Time    time.Duration `json:"nanoseconds"`
	// Details holds the time of each phase, the warnings and any error, or else the reason for a skip.
	Details []string `json:"details,omitempty"`
}

// Describe adds what the create has chosen.
func (t *Test) Describe(version string, create plan.Plan, store *state.Store) {
	redact := t.redactor(store)
	t.Report.Version, t.Report.Passed = version, true
	for _, fact := range create.Facts {
		if !slices.Contains([]string{"Cloud", "SSH key", "Bastion", "Proxy", "Open to"}, fact.Name) {
			t.Report.Facts = append(t.Report.Facts, plan.Fact{Name: fact.Name, Value: redact(fact.Value)})
		}
	}
	t.Report.Facts = append(t.Report.Facts, plan.Fact{Name: "Nova's microversion", Value: cmp.Or(t.project.Cloud.Compute.Microversion, "2.1")})
}

// Record adds a stage that has run. details is what the user was shown of it, and store knows the secrets that it may quote.
func (t *Test) Record(name string, began time.Time, err error, details string, store *state.Store) {
	stage := Stage{Name: name, Outcome: Passed, Time: time.Since(began)}
	if err != nil {
		stage.Outcome, t.Report.Passed = Failed, false
	}
	if failure.Is(err, failure.Interrupted) {
		stage.Outcome = Interrupted
	}
	if details != "" {
		stage.Details = strings.Split(t.redactor(store)(strings.TrimRight(details, "\n")), "\n")
	}
	t.Report.Stages = append(t.Report.Stages, stage)
}

// Skip adds a stage that this cluster cannot have.
func (t *Test) Skip(name, why string) {
	t.Report.Stages = append(t.Report.Stages, Stage{Name: name, Outcome: Skipped, Details: []string{why}})
}

// redactor returns a function that removes secrets, public addresses, and the names that identify the cloud or the user.
func (t *Test) redactor(store *state.Store) func(string) string {
	scrubber, _ := secrets.Scrubber(t.Env, store) // The test has read clouds.yaml before.
	masks := identifyingWords(t.project.Cloud.Login, store.Cluster().Spec)
	if bastion := store.Cluster().Spec.Access.Bastion; bastion.Host != "" {
		route, _ := node.BastionRoute(bastion, t.Env.Getenv) // Preflight has logged in to the bastion.
		for _, host := range route {
			masks[host.Alias], masks[host.HostName], masks[host.User] = "BASTION", "BASTION", "USER"
		}
	}
	masks[homedir.Of(t.Env.Getenv)] = "~"
	return func(text string) string { return mask(scrubber.Text(text), masks) }
}

func identifyingWords(login *cloud.Login, file *spec.Cluster) map[string]string {
	masks := map[string]string{
		login.User.Name: "USER", login.User.ID: "USER-ID", login.Project.Name: "PROJECT", login.Project.ID: "PROJECT-ID",
		login.Entry.Name: "CLOUD", cloud.Host(login.AuthURL()): "CLOUD-HOST",
		file.Access.Bastion.Host: "BASTION", file.Access.Bastion.User: "USER", cloud.Host(file.Proxy.URL): "PROXY",
	}
	for _, entry := range []string{file.Identity.Credential, file.Identity.Trustee, file.Identity.TrusteeAdmin} {
		masks[entry] = "CLOUD-ENTRY"
	}
	public := hostsIn(spec.Defaults())
	for _, host := range hostsIn(file) {
		if !slices.Contains(public, host) {
			masks[host] = cmp.Or(masks[host], "HOST")
		}
	}
	for _, mirror := range []string{file.Mirrors.Files, file.Mirrors.Registry, file.Mirrors.Packages} {
		masks[cloud.Host(mirror)] = "MIRROR"
	}
	for _, endpoint := range file.Flannel.EtcdEndpoints {
		masks[cloud.Host(endpoint)] = "ETCD-HOST"
	}
	for _, service := range login.Catalog {
		for _, endpoint := range service.Endpoints {
			masks[cloud.Host(endpoint.URL)] = "CLOUD-HOST"
		}
	}
	return masks
}

// hostsIn returns the host of every URL in a cluster file.
func hostsIn(file *spec.Cluster) (hosts []string) {
	text, _ := json.Marshal(file) // The state holds the file in this form.
	for _, address := range regexp.MustCompile(`https?://[^/"\\\s]+`).FindAllString(string(text), -1) {
		hosts = append(hosts, cloud.Host(address))
	}
	return hosts
}

// mask replaces whole words, the longest first, and every public IP address.
func mask(text string, masks map[string]string) string {
	for _, word := range slices.SortedFunc(maps.Keys(masks), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if len(word) > 1 {
			whole, masked := regexp.MustCompile(`(^|[^\pL\pN])`+regexp.QuoteMeta(word)+`($|[^\pL\pN])`), "${1}"+masks[word]+"${2}"
			// A match includes the separator after it, so the first pass misses a repeat that follows at once.
			text = whole.ReplaceAllString(whole.ReplaceAllString(text, masked), masked)
		}
	}
	return regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b|\b[23][[:xdigit:]]{3}(:[[:xdigit:]]{0,4}){1,6}:[[:xdigit:]]{1,4}\b`).ReplaceAllStringFunc(text, func(found string) string {
		if address, err := netip.ParseAddr(found); err == nil && address.IsGlobalUnicast() && !address.IsPrivate() {
			return "PUBLIC-IP"
		}
		return found
	})
}
