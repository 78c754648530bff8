package cli

import "github.com/spf13/cobra"

func (a *app) cloudCommand() *cobra.Command {
	return &cobra.Command{Use: "cloud", Short: "Look at a cloud"}
}
