package access

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

const (
	// userTTL is short, because Kubernetes can revoke no certificate.
	userTTL  = 24 * time.Hour
	leastTTL = time.Second
)

// Access says who a kubeconfig logs in as, and for how long. The zero value is an administrator, for a year.
type Access struct {
	User   string
	Groups []string
	TTL    time.Duration
}

func (a Access) check() error {
	bad := func(fix, format string, args ...any) error {
		return failure.New(failure.BadInput, format, args...).WithFix("%s", fix)
	}
	switch {
	case a.TTL != 0 && a.TTL < leastTTL:
		return bad("Write one like 8h.", "--ttl is less than a second")
	case a.User == "" && len(a.Groups) > 0:
		return bad("Add --user NAME, which the audit log will show.", "--group names nobody")
	case strings.HasPrefix(a.User, "system:"), strings.HasPrefix(a.User, "kube-apiserver"):
		return bad("Choose another name.", "the user %q is one of Kubernetes' own, and has rights by its name alone", a.User)
	case a.User == "":
		return nil
	}
	for _, name := range append([]string{a.User}, a.Groups...) {
		if name == "" || name != strings.TrimSpace(name) || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return bad("Write it with no control character, and no space at either end.", "%q cannot name a user or a group", name)
		}
	}
	return nil
}

// request gives a named user only the groups that were asked for.
func (a Access) request() pki.Request {
	if a.User != "" {
		return pki.Request{Name: a.User, Groups: a.Groups, Client: true, Lifetime: cmp.Or(a.TTL, userTTL)}
	}
	admin := kubeapi.AdminRequest()
	admin.Lifetime = a.TTL
	return admin
}

// context keeps a user's entry from taking the administrator's place in a merged file.
func (a Access) context(cluster string) string {
	if a.User == "" {
		return kubeconfig.AdminContext(cluster)
	}
	return a.User + "@" + kubeconfig.AdminContext(cluster)
}

// Rights says what a named user may do, or is empty.
func (a Access) Rights() string {
	switch {
	case a.User == "":
		return ""
	case slices.Contains(a.Groups, "system:masters"):
		return a.User + " may do anything, and nothing can take that away before the certificate ends."
	case slices.Contains(a.Groups, kubeapi.AdminRequest().Groups[0]):
		return a.User + " is an administrator."
	}
	return a.User + " has only the rights that role bindings give. To give some: `kubectl create clusterrolebinding NAME --clusterrole view --user USER`."
}

// ContextName is the name of the context in a kubeconfig of its own.
func ContextName(c *existing.Cluster, access Access) string {
	return access.context(c.Store.Cluster().Name)
}

// KubeconfigNote says what else it takes to use the kubeconfig, or is empty.
func KubeconfigNote(c *existing.Cluster, contextName string) string {
	if c.Clients.Bastion == nil {
		return otherEndpointsNote(c, "give kubectl --context", func(nodeName string, _ netip.Addr) string {
			return contextName + "." + nodeName
		})
	}
	return fmt.Sprintf("The API is behind the bastion. From outside, run `kcl ssh --config > ssh_config` and `ssh -F ssh_config -N -D 1080 %s`, "+
		"and give kubectl HTTPS_PROXY=socks5://localhost:1080.", c.BastionAlias())
}

// newKubeconfig holds a fresh certificate, so asking again always gives the full time.
func newKubeconfig(c *existing.Cluster, access Access) (kubeapi.Kubeconfig, error) {
	record := c.Store.Cluster()
	if err := access.check(); err != nil {
		return kubeapi.Kubeconfig{}, err
	}
	if record.Spec.Swarm() {
		return kubeapi.Kubeconfig{}, failure.New(failure.BadInput, "cluster %s runs Docker Swarm, which has no kubeconfig", record.Name).
			WithFix("Point docker at it with `kcl docker-env -c %s`.", record.Name)
	}
	if !c.Store.Address().IsValid() {
		return kubeapi.Kubeconfig{}, c.Clients.NotCreatedYet("address")
	}
	ca := record.Keys[state.KubernetesCA]
	if end, _ := ca.Expires(); access.TTL > time.Until(end) {
		return kubeapi.Kubeconfig{}, failure.New(failure.BadInput, "--ttl outlasts the cluster's authority, which ends on %s", end.Format(time.DateOnly)).WithFix("Choose a shorter one.")
	}
	client, err := ca.Issue(access.request())
	return kubeapi.Kubeconfig{Name: access.context(record.Name), Server: c.Store.Address(), Others: c.Clients.Nodes[0].OtherEndpoints(), CA: ca.Cert, Client: client}, err
}

// RenderKubeconfig returns a kubeconfig, as YAML or JSON.
func RenderKubeconfig(c *existing.Cluster, access Access, asJSON bool) ([]byte, error) {
	config, err := newKubeconfig(c, access)
	if err != nil {
		return nil, err
	}
	if asJSON {
		return config.JSON()
	}
	return config.Text()
}
