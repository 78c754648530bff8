package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/rotate"
	"example.com/kcl/internal/session"
)

type rotator func(context.Context, session.Env, operation.Target, rotate.Options) (*operation.Operation, error)

func (a *app) rotateCommand() *cobra.Command {
	var opts rotate.Options
	sub := func(name, short string, rotate rotator) *cobra.Command {
		cmd := &cobra.Command{Use: name + " [NAME]", Short: short, Args: cobra.MaximumNArgs(1)}
		return a.changeCommand(cmd, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
			a.selectCluster(args)
			env.Selectors = a.selectors()
			return rotate(ctx, env, target, opts)
		})
	}
	certs := sub("certs", "Replace the nodes' certificates, also after they have expired", rotate.Certificates)
	credential := sub("credential", "Give the cluster a new cloud credential from your login, and revoke the old one", rotate.Credential)
	ssh := sub("ssh", "Replace kcl's login key and the nodes' host keys", rotate.SSHKeys)
	cloudCA := sub("cloud-ca", "Give the nodes and the add-ons the cacert that clouds.yaml has now", rotate.CloudCA)
	encryptionKey := sub("encryption-key", "Encrypt every Secret in etcd with a new key", rotate.EncryptionKey)
	for _, cmd := range []*cobra.Command{certs, credential, encryptionKey, ssh} {
		cmd.Flags().BoolVar(&opts.Again, "again", false, "rotate also if that was done in the last 15 minutes")
	}
	credential.Flags().StringVar(&opts.Mode, "mode", "", "trust, application-credential or supplied (default: as it is)")
	cloudCA.Flags().BoolVar(&opts.Remove, "remove", false, "take the authority away, as clouds.yaml names none any more")

	cmd := &cobra.Command{Use: "rotate", Short: "Replace certificates, the cloud credential, the cloud's CA, the encryption key or SSH keys", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		return usage("nothing to rotate is named").WithFix("Name one of: certs, credential, cloud-ca, encryption-key, ssh.")
	}
	cmd.AddCommand(certs, credential, cloudCA, encryptionKey, ssh)
	return cmd
}
