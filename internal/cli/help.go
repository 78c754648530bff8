package cli

import (
	"embed"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const introduction = `kcl creates Kubernetes and Swarm clusters on OpenStack, and manages them for life.

To begin, download clouds.yaml from your cloud's dashboard to ~/.config/openstack, and run:
  kcl create               asks a few questions, and creates a cluster
  kcl kubeconfig --merge   lets kubectl use it`

// helpOrder is the annotation by which the help sorts the commands of a group.
const helpOrder = "kcl-order"

// longHelp holds what follows a command's summary in its help, in a file that is named after the command, such as rotate-ca.txt.
//
//go:embed help/*.txt
var longHelp embed.FS

// completeHelp gives each subcommand its long help. A command that only groups others gets the first example of each of them.
func completeHelp(parent *cobra.Command) {
	var examples []string
	for _, cmd := range parent.Commands() {
		completeHelp(cmd)
		if text, err := longHelp.ReadFile(helpFile(cmd)); err == nil {
			cmd.Long = cmd.Short + ".\n\n" + strings.TrimSpace(string(text))
		}
		if first, _, _ := strings.Cut(cmd.Example, "\n"); !cmd.Hidden {
			examples = append(examples, first)
		}
	}
	if parent.HasParent() && parent.Example == "" {
		parent.Example = strings.Join(examples, "\n")
	}
}

func helpFile(cmd *cobra.Command) string {
	return "help/" + strings.Join(strings.Fields(cmd.CommandPath())[1:], "-") + ".txt"
}

// printUsage writes the part of the help that follows the description.
func printUsage(cmd *cobra.Command) error {
	const width = 110
	w := cmd.OutOrStderr()
	section := func(title, text string) {
		if text != "" {
			fmt.Fprintf(w, "\n%s:\n%s\n", title, strings.TrimRight(text, "\n"))
		}
	}
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(w, "Usage:\n  %s COMMAND [flags]\n", cmd.CommandPath())
	} else {
		fmt.Fprintf(w, "Usage:\n  %s\n", cmd.UseLine())
	}
	others := "Commands"
	for _, group := range cmd.Groups() {
		section(group.Title, listCommands(cmd, group.ID))
		others = "Other commands"
	}
	section(others, listCommands(cmd, ""))
	section("Examples", cmd.Example)
	section("Flags", cmd.LocalFlags().FlagUsagesWrapped(width))
	section("Global flags", cmd.InheritedFlags().FlagUsagesWrapped(width))
	if !cmd.HasAvailableSubCommands() {
		return nil
	}
	_, err := io.WriteString(w, "\nRun `"+cmd.CommandPath()+" COMMAND --help` for a command's description, flags and examples.\n")
	return err
}

func listCommands(parent *cobra.Command, group string) string {
	commands := slices.DeleteFunc(slices.Clone(parent.Commands()), func(cmd *cobra.Command) bool { return cmd.GroupID != group || !cmd.IsAvailableCommand() })
	slices.SortStableFunc(commands, func(a, b *cobra.Command) int {
		return strings.Compare(a.Annotations[helpOrder], b.Annotations[helpOrder])
	})
	var list strings.Builder
	for _, cmd := range commands {
		fmt.Fprintf(&list, "  %-*s %s\n", cmd.NamePadding(), cmd.Name(), cmd.Short)
	}
	return list.String()
}
