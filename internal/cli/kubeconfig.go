package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/ops/access"
)

func newKubeconfigCommand(a *app) *cobra.Command {
	var (
		merge bool
		login access.Login
	)
	cmd := &cobra.Command{
		Use:     "kubeconfig [NAME]",
		Short:   "Print a kubeconfig for an administrator, valid for a year, or for a named user",
		Example: "  kcl kubeconfig --merge\n  kcl kubeconfig --user ada --group developers --ttl 8h > ada.yaml\n  kcl kubeconfig --oidc > team.yaml",
		Args:    a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a script must not yield an administrator's certificate, or one for a year.
			if err := refuseEmpty(cmd, "user"); err != nil {
				return err
			}
			if cmd.Flags().Changed("ttl") && login.TTL == 0 {
				return usage("--ttl is zero").WithFix("Give a duration such as 8h.")
			}
			return a.withCluster(cmd.Context(), func(cluster *existing.Cluster) error {
				config, err := access.NewKubeconfig(cluster, login)
				if err != nil {
					return err
				}
				if merge {
					err = mergeKubeconfig(cmd.Context(), a, config)
				} else {
					err = config.Write(a.console.Out, a.json())
				}
				if err == nil {
					a.console.Notes(login.Rights(), config.Note())
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&merge, "merge", false, "add the cluster to $KUBECONFIG or ~/.kube/config, and make it the current context")
	cmd.Flags().DurationVar(&login.TTL, "ttl", 0, "how long the certificate is valid, such as 8h (default: a year, or a day with --user)")
	cmd.Flags().StringVar(&login.User, "user", "", "log in as this user, who has only the permissions that RBAC role bindings grant")
	cmd.Flags().StringArrayVar(&login.Groups, "group", nil, "a group that the user belongs to; may be repeated")
	cmd.Flags().BoolVar(&login.OIDC, "oidc", false, "log in through the provider of api.oidc, with kubectl's plugin kubelogin; such a kubeconfig holds no secret")
	markExclusive(cmd, "oidc", "ttl", "user", "group")
	return cmd
}

func mergeKubeconfig(ctx context.Context, a *app, config *access.Kubeconfig) error {
	usualName := config.Context()
	path, err := config.Merge(ctx)
	if err != nil {
		return err
	}
	name := config.Context()
	if name != usualName {
		a.console.Notef("The context is named %s, so that entries named %s stay as they are.", name, usualName)
	}
	if a.json() {
		return a.encode(map[string]string{"context": name, "file": path})
	}
	a.console.Printf("The current context of %s is now %s.", path, name)
	return nil
}
