package lifecycle

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/state"
)

// Shell is a user's own session on a node.
type Shell = node.Shell

func (c *Cluster) unfinished(what string) error {
	return failure.New(failure.Failed, "cluster %s has no %s yet", c.store.Cluster().Name, what).WithFix("Finish it: run its `kcl create` again.")
}

// reach returns a node's SSH client, if the node has come far enough to have one.
func (c *Cluster) reach(m machine) (*node.Client, error) {
	if !c.canBeReached() || len(c.store.Node(m.Name).AcceptedHostKeys()) == 0 {
		return nil, c.unfinished("server for " + m.Name)
	}
	return c.ssh[m.Name], nil
}

func (c *Cluster) canBeReached() bool {
	return c.store.Address().IsValid() || c.machines[0].exposed() && c.machines[0].address().IsValid()
}

// openGateway connects to any control-plane node.
func (c *Cluster) openGateway(ctx context.Context) error {
	if _, err := c.reach(c.machines[0]); err != nil {
		return err
	}
	return c.gateway.Connect(ctx)
}

// Connect opens the connection to a node.
func (c *Cluster) Connect(ctx context.Context, nodeName string) error {
	_, err := c.connect(ctx, nodeName)
	return err
}

func (c *Cluster) connect(ctx context.Context, nodeName string) (*node.Client, error) {
	m, err := findMachine(c.machines, nodeName)
	if err != nil {
		return nil, err
	}
	client, err := c.reach(m)
	if err != nil {
		return nil, err
	}
	return client, client.Connect(ctx)
}

// SSH runs a shell or a command on a node, and returns its exit status.
func (c *Cluster) SSH(ctx context.Context, nodeName string, shell Shell) (int, error) {
	client, err := c.connect(ctx, nodeName)
	if err != nil {
		return 0, err
	}
	return client.Attach(ctx, shell)
}

// KubeconfigNote says what else it takes to use the kubeconfig, or is empty.
func (c *Cluster) KubeconfigNote() string {
	record := c.store.Cluster()
	if record.Spec.Swarm() {
		return ""
	}
	if c.bastion == nil {
		return c.otherEndpointsNote("give kubectl --context", func(nodeName string, _ netip.Addr) string { return "kcl-" + record.Name + "." + nodeName })
	}
	return fmt.Sprintf("The API is behind the bastion. From outside, run `kcl ssh --config > ssh_config` and `ssh -F ssh_config -N -D 1080 %s`, "+
		"and give kubectl HTTPS_PROXY=socks5://localhost:1080.", c.bastionAlias())
}

func (c *Cluster) otherEndpointsNote(how string, way func(nodeName string, address netip.Addr) string) string {
	var ways []string
	for name, address := range c.machines[0].otherEndpoints() {
		ways = append(ways, way(name, address))
	}
	if slices.Sort(ways); ways == nil {
		return ""
	}
	return fmt.Sprintf("While %s is down, %s %s.", c.machines[0].Name, how, strings.Join(ways, " or "))
}

// kubeconfig holds a fresh certificate, so asking again always gives a full year.
func (c *Cluster) kubeconfig() (kube.Kubeconfig, error) {
	record := c.store.Cluster()
	if record.Spec.Swarm() {
		return kube.Kubeconfig{}, failure.New(failure.BadInput, "cluster %s runs Docker Swarm, which has no kubeconfig", record.Name).
			WithFix("Point docker at it with `kcl docker-env -c %s`.", record.Name)
	}
	if !c.store.Address().IsValid() {
		return kube.Kubeconfig{}, c.unfinished("address")
	}
	ca := record.Keys[kubernetesCA]
	admin, err := ca.Issue(kube.AdminRequest())
	return kube.Kubeconfig{Name: "kcl-" + record.Name, Server: c.store.Address(), Others: c.machines[0].otherEndpoints(), CA: ca.Cert, Admin: admin}, err
}

// Kubeconfig returns an administrator's kubeconfig, as YAML or JSON.
func (c *Cluster) Kubeconfig(asJSON bool) ([]byte, error) {
	config, err := c.kubeconfig()
	if err != nil {
		return nil, err
	}
	if asJSON {
		return config.JSON()
	}
	return config.Text()
}

// MergeKubeconfig adds the cluster to the user's own kubeconfig and makes it
// current. It returns the context's name and the file.
func (c *Cluster) MergeKubeconfig() (name, path string, err error) {
	config, err := c.kubeconfig()
	if err != nil {
		return "", "", err
	}
	if path, err = userKubeconfig(c.env.Getenv); err != nil {
		return "", "", err
	}
	merged, err := config.MergedWith(path)
	if err == nil {
		err = state.WriteAtomic(path, merged)
	}
	if err != nil {
		return "", "", failure.New(failure.Failed, "%w", err).WithFix("That file is unchanged. Mend it, or write a new one: `kcl kubeconfig > FILE`.")
	}
	return config.Name, path, nil
}

// userKubeconfig is the first file that kubectl reads, behind any symbolic link.
func userKubeconfig(getenv func(string) string) (string, error) {
	paths := filepath.SplitList(getenv("KUBECONFIG"))
	if home := homedir.Of(getenv); home != "" {
		paths = append(paths, filepath.Join(home, ".kube", "config"))
	}
	for _, path := range paths {
		if path == "" {
			continue
		}
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target, nil
		}
		return path, nil
	}
	return "", failure.New(failure.BadInput, "there is no home folder for a kubeconfig").WithFix("Set KUBECONFIG.")
}
