package flannel

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
)

// Options is what the command line says about which etcd is meant.
type Options struct {
	Cluster, EnvFile string
	TLS              nodeconfig.TLSFiles
}

// Etcd says which etcd is used, and why.
type Etcd struct {
	Endpoints []string `json:"endpoints"`
	Prefix    string   `json:"prefix"`
	// Source is "the environment", "the file NAME" or "cluster NAME".
	Source string `json:"source"`
	// Through names the node that connections go through, if any.
	Through string `json:"through,omitempty"`
}

// Client reads and writes flannel's keys in one etcd.
type Client struct {
	Etcd     Etcd
	Warnings []string
	// Closer closes the connections.
	io.Closer

	// cluster is the one whose etcd is meant. It is nil if variables name the etcd.
	cluster *existing.Cluster
	// reach returns etcd's client, after dialing again if its last attempt failed.
	reach func(context.Context) (*etcd.Client, error)
}

// Open chooses the etcd, without connecting to it. What the command line names comes
// first, then the environment's variables, then the cluster that other commands
// would use. Sources are never mixed, and there is no default endpoint.
func Open(env session.Env, opts Options) (*Client, error) {
	endpoints, _ := preflight.Variable(env.Getenv, netcfg.EndpointsVariable, netcfg.OldEndpointsVariable)
	prefix, _ := preflight.Variable(env.Getenv, netcfg.PrefixVariable, netcfg.OldPrefixVariable)
	switch {
	case opts.Cluster != "" && opts.EnvFile != "":
		return nil, failure.New(failure.BadInput, "both a cluster and --env-file were specified").WithFix("Specify only one of the two.")
	case opts.EnvFile != "":
		return fromFile(env, opts.EnvFile, opts.TLS)
	case opts.Cluster == "" && endpoints+prefix != "":
		return fromVariables(env, "the environment", env.Getenv, opts.TLS)
	}
	if known, err := env.Home.List(""); len(known) == 0 && err == nil && opts.Cluster == "" {
		return nil, failure.New(failure.BadInput, "no etcd was specified: %s is empty, and there is no cluster on this machine", netcfg.EndpointsVariable).
			WithFix("Set it and %s, or pass --env-file.", netcfg.PrefixVariable)
	}
	if opts.TLS != (nodeconfig.TLSFiles{}) {
		return nil, failure.New(failure.BadInput, "the TLS flags do not apply to a cluster, which has its own etcd credentials").
			WithFix("Omit those flags, or specify an etcd with %s or --env-file.", netcfg.EndpointsVariable)
	}
	cluster, err := existing.Open(env, opts.Cluster)
	if err != nil {
		return nil, err
	}
	if !connect.FlannelIsSetUp(cluster.Store.Cluster()) {
		cluster.Clients.Close()
		return nil, cluster.Clients.NotCreatedYet("etcd for flannel")
	}
	return fromCluster(cluster), nil
}

func fromCluster(cluster *existing.Cluster) *Client {
	record := cluster.Store.Cluster()
	c := &Client{Closer: cluster, cluster: cluster, reach: cluster.Clients.Etcd.ReachFlannel, Etcd: Etcd{
		Endpoints: record.Spec.Flannel.EtcdEndpoints, Prefix: record.Spec.Flannel.EtcdPrefix, Source: "cluster " + record.Name, Through: cluster.Clients.Nodes[0].Name,
	}}
	if !record.Spec.Flannel.HasExternalEtcd() {
		c.Etcd.Endpoints = etcd.Endpoints(cluster.Clients.Nodes[0].EtcdMembers())
	}
	if spec.Plaintext(c.Etcd.Endpoints) {
		c.Warnings = append(c.Warnings, preflight.PlaintextWarning)
	}
	return c
}

func fromFile(env session.Env, path string, flags nodeconfig.TLSFiles) (*Client, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, failure.New(failure.BadInput, "%w", err).WithFix("Give --env-file a file that you can read.")
	}
	defer file.Close()
	variables, err := netcfg.ReadSysconfig(path, file)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{netcfg.CAVariable, netcfg.CertVariable, netcfg.KeyVariable} {
		if named := homedir.Expand(env.Getenv, variables[name]); named != "" && !filepath.IsAbs(named) {
			variables[name] = filepath.Join(filepath.Dir(path), named)
		}
	}
	return fromVariables(env, "the file "+path, func(name string) string { return variables[name] }, flags)
}

func fromVariables(env session.Env, source string, get func(string) string, flags nodeconfig.TLSFiles) (_ *Client, err error) {
	endpoints, warnings := preflight.Variable(get, netcfg.EndpointsVariable, netcfg.OldEndpointsVariable)
	prefix, more := preflight.Variable(get, netcfg.PrefixVariable, netcfg.OldPrefixVariable)
	c := &Client{Etcd: Etcd{Prefix: prefix, Source: source}, Warnings: append(warnings, more...)}
	c.Etcd.Endpoints, err = spec.ParseEndpoints(spec.SplitEndpoints(endpoints))
	switch {
	case err != nil:
		return nil, failure.New(failure.BadInput, "%s in %s: %w", netcfg.EndpointsVariable, source, err).WithFix(spec.EndpointForm)
	case len(c.Etcd.Endpoints) == 0:
		return nil, failure.New(failure.BadInput, "%s is empty in %s", netcfg.EndpointsVariable, source).
			WithFix("Set it to etcd's addresses, separated by commas, or name a cluster instead.")
	case prefix == "":
		return nil, failure.New(failure.BadInput, "%s is empty in %s", netcfg.PrefixVariable, source).
			WithFix("Set it to the prefix that flanneld is given. flanneld's own default is /coreos.com/network.")
	}
	files := nodeconfig.TLSFiles{CA: cmp.Or(flags.CA, get(netcfg.CAVariable)), Cert: cmp.Or(flags.Cert, get(netcfg.CertVariable)), Key: cmp.Or(flags.Key, get(netcfg.KeyVariable))}
	switch plaintext := spec.Plaintext(c.Etcd.Endpoints); {
	case plaintext && flags != nodeconfig.TLSFiles{}:
		return nil, failure.New(failure.BadInput, "TLS flags were given, but the endpoints in %s use http", source).WithFix("Write https://, or leave the flags out.")
	case plaintext:
		c.Warnings, files = append(c.Warnings, preflight.PlaintextWarning), nodeconfig.TLSFiles{}
	case (files.Cert == "") != (files.Key == ""):
		return nil, failure.New(failure.BadInput, "a client certificate and its key must be given together").WithFix("Give both --etcd-certfile and --etcd-keyfile.")
	}
	login, _, err := preflight.ReadLogin(env, files, etcd.Login{})
	if err != nil {
		return nil, err
	}
	direct, err := etcd.ConnectExternal(c.Etcd.Endpoints, login, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
	c.Closer = direct
	c.reach = func(ctx context.Context) (*etcd.Client, error) {
		direct.Redial(ctx)
		return direct, nil
	}
	return c, err
}

func (c *Client) nodeNames() map[netip.Addr]string {
	names := map[netip.Addr]string{}
	if c.cluster != nil {
		for _, n := range c.cluster.Clients.Nodes {
			names[n.Record().Address] = n.Name
		}
	}
	return names
}

func (e Etcd) String() string {
	text := fmt.Sprintf("%s in etcd at %s, from %s", e.Prefix, strings.Join(e.Endpoints, ","), e.Source)
	if e.Through != "" {
		text += ", through " + e.Through
	}
	return text
}
