package access

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// userTTL is short, because Kubernetes cannot revoke a certificate.
const userTTL = 24 * time.Hour

// Login says who a kubeconfig logs in as, and for how long. The zero value is an administrator, for a year.
type Login struct {
	User   string
	Groups []string
	TTL    time.Duration
	// OIDC leaves the login to the provider of api.oidc, and so issues no certificate.
	OIDC bool
}

func (l Login) validate() error {
	switch {
	case l.TTL != 0 && l.TTL < time.Second:
		return failure.New(failure.BadInput, "--ttl is less than a second").WithFix("Give a duration such as 8h.")
	case l.User == "" && len(l.Groups) > 0:
		return failure.New(failure.BadInput, "--group needs a user").WithFix("Add --user NAME, which the audit log will show.")
	case strings.HasPrefix(l.User, "system:"), strings.HasPrefix(l.User, "kube-apiserver"):
		return failure.New(failure.BadInput, "the user %q is a Kubernetes system user, and has permissions because of its name", l.User).WithFix("Choose another name.")
	case l.User == "":
		return nil
	}
	for _, name := range append([]string{l.User}, l.Groups...) {
		if name == "" || name != strings.TrimSpace(name) || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return failure.New(failure.BadInput, "%q cannot name a user or a group", name).WithFix("Write it with no control character, and no space at either end.")
		}
	}
	return nil
}

// Rights says what a named user may do. It is empty for the administrator.
func (l Login) Rights() string {
	switch {
	case l.OIDC:
		return "This kubeconfig holds no secret, and can be shared. It needs kubectl's plugin kubelogin, and its users have only the permissions that role bindings grant."
	case l.User == "":
		return ""
	case slices.Contains(l.Groups, "system:masters"):
		return l.User + " has unrestricted access, which cannot be revoked before the certificate expires."
	case slices.Contains(l.Groups, kubeapi.AdminRequest().Groups[0]):
		return l.User + " is an administrator."
	}
	return l.User + " has only the permissions that role bindings grant. To grant permissions: `kubectl create clusterrolebinding NAME --clusterrole view --user USER`."
}

// Kubeconfig is a cluster's kubeconfig for one login.
type Kubeconfig struct {
	cluster *existing.Cluster
	config  kubeapi.Kubeconfig
}

// NewKubeconfig issues a new certificate, so that each kubeconfig is valid for the full time.
func NewKubeconfig(c *existing.Cluster, login Login) (*Kubeconfig, error) {
	record := c.Store.Cluster()
	if err := login.validate(); err != nil {
		return nil, err
	}
	if record.Spec.Swarm() {
		return nil, failure.New(failure.BadInput, "cluster %s runs Docker Swarm, which has no kubeconfig", record.Name).
			WithFix("Point docker at it with `kcl docker-env -c %s`.", record.Name)
	}
	if !c.Store.Address().IsValid() {
		return nil, c.Clients.NotCreatedYet("address")
	}
	ca := record.Keys[state.KubernetesCA]
	if expires, _ := ca.Expires(); login.TTL > time.Until(expires) {
		return nil, failure.New(failure.BadInput, "--ttl is longer than the lifetime of the cluster's CA, which expires on %s", expires.Format(time.DateOnly)).WithFix("Choose a shorter --ttl.")
	}
	name, request := kubeconfig.AdminContext(record.Name), kubeapi.AdminRequest()
	request.Lifetime = login.TTL
	config := kubeapi.Kubeconfig{Server: c.Store.Address(), Others: c.Clients.Nodes[0].OtherEndpoints(), CA: ca.Cert}
	if login.OIDC {
		if config.Name, config.OIDC = "oidc@"+name, &record.Spec.API.OIDC; config.OIDC.IssuerURL == "" {
			return nil, failure.New(failure.BadInput, "cluster %s has no OpenID Connect provider", record.Name).WithFix("Set api.oidc in its file, and run `kcl apply`.")
		}
		return &Kubeconfig{cluster: c, config: config}, nil
	}
	if login.User != "" {
		// A context of its own keeps the user from replacing the administrator in a merged file.
		name, request = login.User+"@"+name, pki.Request{Name: login.User, Groups: login.Groups, Client: true, Lifetime: cmp.Or(login.TTL, userTTL)}
	}
	client, err := ca.Issue(request)
	config.Name, config.Client = name, client
	return &Kubeconfig{cluster: c, config: config}, err
}

// Context returns the name of the context. Merge changes it if the name is taken.
func (k *Kubeconfig) Context() string { return k.config.Name }

// Write writes the kubeconfig as YAML or JSON.
func (k *Kubeconfig) Write(w io.Writer, asJSON bool) error {
	render := k.config.Text
	if asJSON {
		render = k.config.JSON
	}
	text, err := render()
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// Merge adds the context to the user's own kubeconfig and makes it current. It returns the file that sets the current context.
func (k *Kubeconfig) Merge(ctx context.Context) (path string, err error) {
	env, store := k.cluster.Env, k.cluster.Store
	paths := kubeconfig.KubectlPaths(env.Getenv)
	if len(paths) == 0 {
		return "", failure.New(failure.BadInput, "there is no home directory for a kubeconfig").WithFix("Set KUBECONFIG.")
	}
	merged, err := kubeconfig.Merge(ctx, paths, kubeconfig.OwnerOf(resource.OwnerOf(store.Cluster()), store), k.config.Name, func(name string) *clientapi.Config {
		k.config.Name = name
		return k.config.Config()
	})
	k.config.Name = merged.Context
	for _, file := range merged.Changed {
		if err := store.Files().NoteKubeconfig(file); err != nil {
			env.Notef("Warning: %v. `kcl delete` cleans %s only if KUBECONFIG names it then.", err, file)
		}
	}
	return merged.File, err
}

// Note says what else the user needs to know to use the kubeconfig. It may be empty.
func (k *Kubeconfig) Note() string {
	if k.cluster.Clients.Bastion == nil {
		return failoverNote(k.cluster, "give kubectl --context", func(nodeName string, _ netip.Addr) string { return k.Context() + "." + nodeName })
	}
	return fmt.Sprintf("The API is behind the bastion. From outside, run `kcl ssh --config > ssh_config` and `ssh -F ssh_config -N -D 1080 %s`, "+
		"and give kubectl HTTPS_PROXY=socks5://localhost:1080.", k.cluster.BastionAlias())
}
