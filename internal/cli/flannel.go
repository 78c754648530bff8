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

kcl uses the etcd that the first of these names:
  1. the cluster NAME, -c or --id, reached through SSH; or --env-file
  2. FLANNEL_ETCD_ENDPOINTS and FLANNEL_ETCD_PREFIX in the environment
  3. the cluster KCL_CLUSTER, or the only cluster
There is no default endpoint.`
)

func newFlannelCommand(a *app) *cobra.Command {
	const short = "Initialize and read flannel's keys, in a cluster's etcd or an external etcd"
	var opts flannel.Options
	cmd := &cobra.Command{
		Use: "flannel", Short: short, Long: short + "." + whichEtcd,
		Args: cobra.NoArgs, RunE: showHelp,
	}
	flags := cmd.PersistentFlags()
	flags.StringVar(&opts.EnvFile, "env-file", "", "read the variables from a file like /etc/sysconfig/flanneld, which is parsed and never executed")
	flags.StringVar(&opts.TLS.CA, "etcd-cafile", "", "the CA certificate that verifies etcd (default: FLANNEL_ETCD_CAFILE, or the CAs that this machine trusts)")
	flags.StringVar(&opts.TLS.Cert, "etcd-certfile", "", "a client certificate (default: FLANNEL_ETCD_CERTFILE)")
	flags.StringVar(&opts.TLS.Key, "etcd-keyfile", "", "the client certificate's key (default: FLANNEL_ETCD_KEYFILE)")

	var wanted flannel.SeedOptions
	seed := newFlannelSubcommand(a, &opts, "seed", "Write flannel's config to etcd, unless etcd already has one. Wait for etcd for up to --timeout, or 2m",
		func(ctx context.Context, a *app, client *flannel.Client) error {
			return seedFlannel(ctx, a, client, wanted)
		})
	seed.Flags().StringVar(&wanted.Network, "network", "", "the pod CIDR (default: the cluster's, or 10.244.0.0/16)")
	seed.Flags().IntVar(&wanted.SubnetLen, "subnet-len", 0, "the prefix length of each node's subnet (default: the cluster's, or flannel's choice)")
	seed.Flags().StringVar(&wanted.Backend, "backend", "", "vxlan, host-gw, wireguard, ipip, udp or alloc (default: the cluster's, or vxlan)")
	cmd.AddCommand(seed,
		newFlannelSubcommand(a, &opts, "show", "Show flannel's config, as flannel reads it", showFlannelConfig),
		newFlannelSubcommand(a, &opts, "leases", "List the subnets that nodes have leased", listFlannelLeases))
	return cmd
}

// newFlannelSubcommand returns a command that chooses an etcd, says which one, and passes it to run.
func newFlannelSubcommand(a *app, opts *flannel.Options, name, short string, run func(context.Context, *app, *flannel.Client) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " [NAME]", Example: "  kcl flannel " + name + " demo\n  kcl flannel " + name + " --env-file /etc/sysconfig/flanneld",
		Short: short, Long: short + "." + whichEtcd, Args: a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "cluster", "id", "env-file", "network", "backend"); err != nil {
				return err
			}
			opts.Cluster = cmp.Or(a.clusterArgument, a.flags.cluster, a.flags.id)
			env, err := a.env(cmd.Context())
			if err != nil && (opts.Cluster != "" || opts.EnvFile+a.process.Getenv(netcfg.EndpointsVariable)+a.process.Getenv(netcfg.OldEndpointsVariable) == "") {
				return err // Only a cluster needs the state directory.
			}
			client, err := flannel.Open(env, *opts)
			if err != nil {
				return err
			}
			defer client.Close()
			a.console.Notef("Using %s.", client.Etcd)
			report.Warnings(a.console.Err, client.Warnings)
			return run(cmd.Context(), a, client)
		},
	}
}

func seedFlannel(ctx context.Context, a *app, client *flannel.Client, wanted flannel.SeedOptions) error {
	config, err := client.Config(wanted)
	if err != nil {
		return err
	}
	limit := cmp.Or(a.flags.timeout, seedTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	seeded, err := client.Seed(ctx, config, func(reason string) { a.console.Notef("Waiting up to %s for etcd: %s", limit, reason) })
	if err != nil {
		return err
	}
	return printResult(a, seeded, report.Seeded)
}

func showFlannelConfig(ctx context.Context, a *app, client *flannel.Client) error {
	config, err := client.Show(ctx)
	if err != nil {
		return err
	}
	return printResult(a, config, report.FlannelConfig)
}

func listFlannelLeases(ctx context.Context, a *app, client *flannel.Client) error {
	list, err := client.Leases(ctx)
	switch {
	case err != nil:
		return err
	case len(list.Leases) == 0 && !a.json():
		a.console.Notef("There is no lease under %s.", list.Etcd.Prefix)
		return nil
	}
	return printResult(a, list, report.FlannelLeases)
}
