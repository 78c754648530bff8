package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/rotate"
	"example.com/kcl/internal/session"
)

type rotationPlanner func(context.Context, session.Env, operation.Target, rotate.Options) (*operation.Operation, error)

func newRotateCommand(a *app) *cobra.Command {
	var opts rotate.Options
	subcommand := func(name, short string, planRotation rotationPlanner) *cobra.Command {
		cmd := &cobra.Command{Use: name + " [NAME]", Short: short, Example: "  kcl rotate " + name + " --dry-run\n  kcl rotate " + name + " demo --yes", Args: a.optionalCluster}
		return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
			return planRotation(ctx, req.env, req.target, opts)
		})
	}
	certs := subcommand("certs", "Replace the nodes' certificates, even if they have expired", rotate.Certificates)
	ca := subcommand("ca", "Replace the cluster's CAs and its service-account key, which revokes every kubeconfig", rotate.CA)
	credential := subcommand("credential", "Create a new cloud credential for the cluster from your login, and revoke the old one", rotate.Credential)
	ssh := subcommand("ssh", "Replace kcl's SSH key and the nodes' host keys", rotate.SSHKeys)
	cloudCA := subcommand("cloud-ca", "Update the nodes and the add-ons with the cloud's CA certificate (cacert in clouds.yaml)", rotate.CloudCA)
	encryptionKey := subcommand("encryption-key", "Encrypt every Secret in etcd with a new key", rotate.EncryptionKey)
	for _, cmd := range []*cobra.Command{ca, certs, credential, encryptionKey, ssh} {
		cmd.Flags().BoolVar(&opts.Again, "again", false, "rotate even if the last rotation was less than 15 minutes ago")
	}
	ca.Flags().IntVar(&opts.MaxUnavailable, "max-unavailable", 1, "how many workers' kubelets may restart at once")
	credential.Flags().StringVar(&opts.Mode, "mode", "", "the kind of credential: trust, application-credential or supplied (default: the current kind)")
	credential.Flags().BoolVar(&opts.NoAccessRules, "no-access-rules", false, "create an application credential without access rules, for a service that refuses them")
	cloudCA.Flags().BoolVar(&opts.Remove, "remove", false, "remove the cloud's CA certificate from the cluster, when clouds.yaml has no cacert")

	cmd := &cobra.Command{Use: "rotate", Short: "Replace the CAs, certificates, the cloud credential, the cloud's CA, the encryption key or SSH keys", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		return usage("`kcl rotate` needs to know what to rotate").WithFix("Add one of: ca, certs, credential, cloud-ca, encryption-key, ssh.")
	}
	cmd.AddCommand(ca, certs, credential, cloudCA, encryptionKey, ssh)
	return cmd
}
