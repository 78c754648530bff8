package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
)

const maxPatience = 100

// globalFlags are the flags that every command takes.
type globalFlags struct {
	cloud, region, cluster, id, output string
	timeout                            time.Duration
	patience                           int
	debug, plain                       bool
}

func (g *globalFlags) addTo(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&g.cloud, "os-cloud", "", "the clouds.yaml entry (default: OS_CLOUD, the file's cloud, the cluster's, or the only entry)")
	flags.StringVar(&g.region, "os-region-name", "", "the region (default: OS_REGION_NAME, the cluster's, or the entry's)")
	flags.StringVarP(&g.cluster, "cluster", "c", "", "the cluster's name or ID (default: KCL_CLUSTER, or the only cluster)")
	flags.StringVar(&g.id, "id", "", "the cluster's ID, for when several clusters have the same name")
	flags.StringVarP(&g.output, "output", "o", "text", "the output format: text or json")
	flags.DurationVar(&g.timeout, "timeout", 0, "stop after this duration, such as 20m (each step also has its own time limit)")
	flags.IntVar(&g.patience, "patience", 1, "multiply each step's time limit by this factor, for slow clouds and nodes")
	flags.BoolVar(&g.debug, "debug", false, "log each request and each command on a node, without their content")
	flags.BoolVar(&g.plain, "plain", false, "print plain lines instead of a full-screen view, even on a terminal")
}

func (g *globalFlags) validate() error {
	switch {
	case g.output != "text" && g.output != "json":
		return usage("there is no output format %q", g.output).WithFix("Choose text or json.")
	case g.timeout < 0:
		return usage("--timeout is negative").WithFix("Give a duration such as 20m.")
	case g.patience < 1 || g.patience > maxPatience:
		return usage("--patience must be between 1 and %d", maxPatience).WithFix("Give a number such as 3.")
	}
	return nil
}

// addRolloutFlags adds the flags of every command that drains nodes.
func addRolloutFlags(cmd *cobra.Command, opts *rollout.Options) {
	cmd.Flags().IntVar(&opts.MaxUnavailable, "max-unavailable", 1, "how many workers may be unavailable at the same time")
	cmd.Flags().DurationVar(&opts.DrainTimeout, "drain-timeout", rollout.DefaultDrainTimeout, "the time limit for draining one node")
	cmd.Flags().BoolVar(&opts.Force, "force", false, "also delete pods that have no controller, or that a PodDisruptionBudget protects")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if opts.MaxUnavailable < 1 || opts.DrainTimeout <= 0 {
			return usage("--max-unavailable and --drain-timeout must be greater than zero").WithFix("Give values such as 2 and 5m.")
		}
		if _, valid := spec.SurgeOf(opts.MaxSurge, 0); cmd.Flags().Changed("max-surge") && !valid {
			return usage("--max-surge %q is neither a number of nodes nor a percentage of the pool", opts.MaxSurge).WithFix("%s", spec.SurgeFix)
		}
		return nil
	}
}

// addReplacementFlags adds the flags of the commands that can replace healthy workers.
func addReplacementFlags(cmd *cobra.Command, opts *rollout.Options) {
	addRolloutFlags(cmd, opts)
	cmd.Flags().StringVar(&opts.MaxSurge, "max-surge", "",
		"how many new workers to create at once before old ones are drained, such as 5 or 25% (default: the pool's maxSurge, or the greater of "+
			spec.DefaultSurge+" and --max-unavailable)")
}

// refuseEmpty keeps an unset variable in a script from selecting a flag's default.
func refuseEmpty(cmd *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if f := cmd.Flag(name); f != nil && f.Changed && (f.Value.String() == "" || f.Value.String() == "[]") {
			return usage("--%s is empty", name).WithFix("Give the flag a value, or omit it.")
		}
	}
	return nil
}

// refuseEmptyTarget keeps an unset variable in a script from making a command change the default cluster, or all pools.
func refuseEmptyTarget(cmd *cobra.Command, args []string) error {
	if strings.Contains(cmd.Use, "NAME") && slices.Contains(args, "") {
		return usage("the cluster's name is empty").WithFix("Give a name or an ID.")
	}
	return refuseEmpty(cmd, "cluster", "id", "pool", "remove", "snapshot")
}

func checkArchitecture(arch string) error {
	if arch != "amd64" && arch != "arm64" {
		return usage("there is no architecture %q", arch).WithFix("Choose amd64 or arm64.")
	}
	return nil
}
