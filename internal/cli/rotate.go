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
		cmd := &cobra.Command{Use: name + " [NAME]", Short: short, Args: a.optionalCluster}
		return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
			return planRotation(ctx, req.env, req.target, opts)
		})
	}
	certs := subcommand("certs", "Replace the nodes' certificates, even if they have expired", rotate.Certificates)
	ca := subcommand("ca", "Replace the cluster's CAs and its service-account key, which revokes every kubeconfig", rotate.CA)
	credential := subcommand("credential", "Give the cluster a new cloud credential from your login, and revoke the old one", rotate.Credential)
	ssh := subcommand("ssh", "Replace kcl's SSH key and the nodes' host keys", rotate.SSHKeys)
	cloudCA := subcommand("cloud-ca", "Give the nodes and the add-ons the CA certificate that clouds.yaml names in cacert", rotate.CloudCA)
	encryptionKey := subcommand("encryption-key", "Encrypt every Secret in etcd with a new key", rotate.EncryptionKey)
	for _, cmd := range []*cobra.Command{ca, certs, credential, encryptionKey, ssh} {
		cmd.Flags().BoolVar(&opts.Again, "again", false, "rotate even if the last rotation was less than 15 minutes ago")
	}
	ca.Flags().IntVar(&opts.MaxUnavailable, "max-unavailable", 1, "how many workers' kubelets may restart at once")
	credential.Flags().StringVar(&opts.Mode, "mode", "", "the kind of credential: trust, application-credential or supplied (default: the current kind)")
	credential.Flags().BoolVar(&opts.NoAccessRules, "no-access-rules", false, "create an application credential without access rules, for a service that refuses them")
	cloudCA.Flags().BoolVar(&opts.Remove, "remove", false, "remove the CA certificate, because clouds.yaml names none")

	cmd := &cobra.Command{Use: "rotate", Short: "Replace the CAs, certificates, the cloud credential, the cloud's CA, the encryption key or SSH keys", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		return usage("nothing to rotate is named").WithFix("Name one of: ca, certs, credential, cloud-ca, encryption-key, ssh.")
	}
	cmd.AddCommand(ca, certs, credential, cloudCA, encryptionKey, ssh)
	return cmd
}
