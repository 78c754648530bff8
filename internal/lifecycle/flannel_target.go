package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/spec"
)

// FlannelOptions is what the command line says about which etcd is meant.
type FlannelOptions struct {
	Cluster, EnvFile string
	TLS              TLSFiles
}

// FlannelEtcd says which etcd is used, and why.
type FlannelEtcd struct {
	Endpoints []string `json:"endpoints"`
	Prefix    string   `json:"prefix"`
	// Source is "the environment", "the file NAME" or "cluster NAME".
	Source string `json:"source"`
	// Through names the node that connections go through, if any.
	Through string `json:"through,omitempty"`
}

// Flannel is flannel's keys in one etcd.
type Flannel struct {
	Etcd     FlannelEtcd
	Warnings []string

	// cluster is nil for an etcd that variables name, and login is for that case.
	cluster *Cluster
	login   etcd.Login
}

// OpenFlannel picks the etcd, and dials nothing. What the command line names comes
// first, then the environment's variables, then the cluster that other commands
// would use. Sources are never mixed, and there is no default endpoint.
func OpenFlannel(env Env, opts FlannelOptions) (*Flannel, error) {
	endpoints, _ := variable(env.Getenv, netcfg.EndpointsVariable, netcfg.OldEndpointsVariable)
	prefix, _ := variable(env.Getenv, netcfg.PrefixVariable, netcfg.OldPrefixVariable)
	switch {
	case opts.Cluster != "" && opts.EnvFile != "":
		return nil, failure.New(failure.BadInput, "both a cluster and --env-file are named").WithFix("Name one of the two.")
	case opts.EnvFile != "":
		return env.flannelFromFile(opts.EnvFile, opts.TLS)
	case opts.Cluster == "" && endpoints+prefix != "":
		return env.flannelFromVariables("the environment", env.Getenv, opts.TLS)
	}
	if known, err := env.Home.List(""); len(known) == 0 && err == nil && opts.Cluster == "" {
		return nil, failure.New(failure.BadInput, "no etcd is named: %s is empty, and there is no cluster here", netcfg.EndpointsVariable).
			WithFix("Set it and %s, or pass --env-file.", netcfg.PrefixVariable)
	}
	if opts.TLS != (TLSFiles{}) {
		return nil, failure.New(failure.BadInput, "the TLS flags are not for a cluster, which has its own login").
			WithFix("Leave them out, or name an etcd with %s or --env-file.", netcfg.EndpointsVariable)
	}
	cluster, err := Open(env, opts.Cluster)
	if err != nil {
		return nil, err
	}
	if !cluster.flannelIsSetUp() {
		cluster.Close()
		return nil, cluster.unfinished("etcd for flannel")
	}
	return cluster.flannel(), nil
}

func (c *Cluster) flannel() *Flannel {
	record := c.store.Cluster()
	f := &Flannel{cluster: c, Etcd: FlannelEtcd{
		Endpoints: record.Spec.Flannel.EtcdEndpoints, Prefix: record.Spec.Flannel.EtcdPrefix, Source: "cluster " + record.Name, Through: c.machines[0].Name,
	}}
	if !record.Spec.Flannel.HasExternalEtcd() {
		f.Etcd.Endpoints = etcd.Endpoints(c.machines[0].etcdMembers())
	}
	if spec.Plaintext(f.Etcd.Endpoints) {
		f.Warnings = append(f.Warnings, plaintextWarning)
	}
	return f
}

func (e Env) flannelFromFile(path string, flags TLSFiles) (*Flannel, error) {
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
		if named := homedir.Expand(e.Getenv, variables[name]); named != "" && !filepath.IsAbs(named) {
			variables[name] = filepath.Join(filepath.Dir(path), named)
		}
	}
	return e.flannelFromVariables("the file "+path, func(name string) string { return variables[name] }, flags)
}

func (e Env) flannelFromVariables(source string, get func(string) string, flags TLSFiles) (_ *Flannel, err error) {
	endpoints, warnings := variable(get, netcfg.EndpointsVariable, netcfg.OldEndpointsVariable)
	prefix, more := variable(get, netcfg.PrefixVariable, netcfg.OldPrefixVariable)
	f := &Flannel{Etcd: FlannelEtcd{Prefix: prefix, Source: source}, Warnings: append(warnings, more...)}
	f.Etcd.Endpoints, err = spec.ParseEndpoints(spec.SplitEndpoints(endpoints))
	switch {
	case err != nil:
		return nil, failure.New(failure.BadInput, "%s in %s: %w", netcfg.EndpointsVariable, source, err).WithFix(spec.EndpointForm)
	case len(f.Etcd.Endpoints) == 0:
		return nil, failure.New(failure.BadInput, "%s is empty in %s", netcfg.EndpointsVariable, source).
			WithFix("Set it to etcd's addresses, with commas between, or name a cluster instead.")
	case prefix == "":
		return nil, failure.New(failure.BadInput, "%s is empty in %s", netcfg.PrefixVariable, source).
			WithFix("Set it to the prefix that flanneld is given. flanneld's own default is /coreos.com/network.")
	}
	files := TLSFiles{CA: cmp.Or(flags.CA, get(netcfg.CAVariable)), Cert: cmp.Or(flags.Cert, get(netcfg.CertVariable)), Key: cmp.Or(flags.Key, get(netcfg.KeyVariable))}
	switch plaintext := spec.Plaintext(f.Etcd.Endpoints); {
	case plaintext && flags != TLSFiles{}:
		return nil, failure.New(failure.BadInput, "there are TLS flags, and the endpoints in %s are http", source).WithFix("Write https://, or leave the flags out.")
	case plaintext:
		f.Warnings = append(f.Warnings, plaintextWarning)
		return f, nil
	case (files.Cert == "") != (files.Key == ""):
		return nil, failure.New(failure.BadInput, "a client certificate and its key go together").WithFix("Give both --etcd-certfile and --etcd-keyfile.")
	}
	f.login, _, err = e.readLogin(files, etcd.Login{})
	return f, err
}

// with lends out a client, for one try.
func (f *Flannel) with(ctx context.Context, use func(*etcd.Client) error) error {
	if f.cluster != nil {
		return f.cluster.withFlannelEtcd(ctx, use)
	}
	client, err := etcd.ConnectExternal(f.Etcd.Endpoints, f.login, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func (f *Flannel) nodeNames() map[netip.Addr]string {
	names := map[netip.Addr]string{}
	if f.cluster != nil {
		for _, m := range f.cluster.machines {
			names[m.host().Address] = m.Name
		}
	}
	return names
}

// Close ends the connections.
func (f *Flannel) Close() error {
	if f.cluster == nil {
		return nil
	}
	return f.cluster.Close()
}

func (e FlannelEtcd) String() string {
	text := fmt.Sprintf("%s in etcd at %s, from %s", e.Prefix, strings.Join(e.Endpoints, ","), e.Source)
	if e.Through != "" {
		text += ", through " + e.Through
	}
	return text
}
