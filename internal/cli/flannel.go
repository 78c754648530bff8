package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/ops/flannel"
	"example.com/kcl/internal/report"
)

const (
	// seedTimeout is how long seed waits for etcd without --timeout.
	seedTimeout = 2 * time.Minute

	whichEtcd = `

The etcd is the first of these that is given:
  1. the cluster NAME, -c or --id, reached through SSH; or --env-file
  2. FLANNEL_ETCD_ENDPOINTS and FLANNEL_ETCD_PREFIX in the environment
  3. the cluster KCL_CLUSTER, or the only cluster
There is no default endpoint.`
)

func (a *app) flannelCommand() *cobra.Command {
	const short = "Seed and read flannel's keys, in a cluster's etcd or any other"
	var opts flannel.Options
	cmd := &cobra.Command{
		Use: "flannel", Short: short, Long: short + "." + whichEtcd,
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	flags := cmd.PersistentFlags()
	flags.StringVar(&opts.EnvFile, "env-file", "", "read the variables from a file like /etc/sysconfig/flanneld, which is never run")
	flags.StringVar(&opts.TLS.CA, "etcd-cafile", "", "the authority of etcd's certificate (default: FLANNEL_ETCD_CAFILE, or the system's)")
	flags.StringVar(&opts.TLS.Cert, "etcd-certfile", "", "a client certificate (default: FLANNEL_ETCD_CERTFILE)")
	flags.StringVar(&opts.TLS.Key, "etcd-keyfile", "", "its key (default: FLANNEL_ETCD_KEYFILE)")

	var wanted flannel.SeedOptions
	seed := a.flannelVerb(&opts, "seed", "Put flannel's config in etcd, unless one is there; wait for etcd up to --timeout, or 2m",
		func(ctx context.Context, f *flannel.Client) error { return a.seed(ctx, f, wanted) })
	seed.Flags().StringVar(&wanted.Network, "network", "", "the pods' range (default: the cluster's, or 10.244.0.0/16)")
	seed.Flags().IntVar(&wanted.SubnetLen, "subnet-len", 0, "the length of each node's subnet (default: the cluster's, or flannel's choice)")
	seed.Flags().StringVar(&wanted.Backend, "backend", "", "vxlan, host-gw, wireguard, ipip, udp or alloc (default: the cluster's, or vxlan)")
	cmd.AddCommand(seed,
		a.flannelVerb(&opts, "show", "Show flannel's config, as flannel reads it", a.showFlannel),
		a.flannelVerb(&opts, "leases", "List the subnets that nodes have leased", a.listLeases))
	return cmd
}

// flannelVerb makes a command that says which etcd it uses, and then uses it.
func (a *app) flannelVerb(opts *flannel.Options, name, short string, use func(context.Context, *flannel.Client) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " [NAME]", Short: short, Long: short + "." + whichEtcd, Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "cluster", "id", "env-file", "network", "backend"); err != nil {
				return err
			}
			a.selectCluster(args)
			opts.Cluster = cmp.Or(a.argument, a.cluster, a.id)
			env, err := a.env(cmd.Context())
			if err != nil && (opts.Cluster != "" || opts.EnvFile+a.Getenv(netcfg.EndpointsVariable)+a.Getenv(netcfg.OldEndpointsVariable) == "") {
				return err // Only a cluster needs the state's folder.
			}
			flannel, err := flannel.Open(env, *opts)
			if err != nil {
				return err
			}
			defer flannel.Close()
			report.Line(a.Stderr, "Using %s.", flannel.Etcd)
			report.Warnings(a.Stderr, flannel.Warnings)
			return use(cmd.Context(), flannel)
		},
	}
}

func (a *app) seed(ctx context.Context, flannel *flannel.Client, wanted flannel.SeedOptions) error {
	config, err := flannel.Config(wanted)
	if err != nil {
		return err
	}
	limit := cmp.Or(a.timeout, seedTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	seeded, err := flannel.Seed(ctx, config, func(reason string) { report.Line(a.Stderr, "Waiting up to %s for etcd: %s", limit, reason) })
	switch {
	case err != nil:
		return err
	case a.json():
		return a.encode(seeded)
	}
	report.Seeded(a.Stdout, seeded)
	return nil
}

func (a *app) showFlannel(ctx context.Context, flannel *flannel.Client) error {
	config, err := flannel.Show(ctx)
	switch {
	case err != nil:
		return err
	case a.json():
		return a.encode(config)
	}
	report.FlannelConfig(a.Stdout, config)
	return nil
}

func (a *app) listLeases(ctx context.Context, flannel *flannel.Client) error {
	list, err := flannel.Leases(ctx)
	switch {
	case err != nil:
		return err
	case a.json():
		return a.encode(list)
	case len(list.Leases) == 0:
		report.Line(a.Stderr, "There is no lease under %s.", list.Etcd.Prefix)
	default:
		report.FlannelLeases(a.Stdout, list.Leases)
	}
	return nil
}
