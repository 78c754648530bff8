package cli

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/ops/access"
	"example.com/kcl/internal/spec"
)

// dialect is how a shell sets and unsets a variable.
type dialect struct {
	set, unset string
	// escape makes text safe between single quotes.
	escape func(string) string
}

func dialects() map[string]dialect {
	return map[string]dialect{
		"sh":   {"export %s='%s'\n", "unset %s\n", strings.NewReplacer(`'`, `'\''`).Replace},
		"fish": {"set -gx %s '%s';\n", "set -e %s;\n", strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace},
		// PowerShell also ends a string at a typographic quote.
		"powershell": {"$Env:%s = '%s'\n", "Remove-Item Env:%s -ErrorAction SilentlyContinue\n", func(text string) string {
			return regexp.MustCompile(`['‘’‚‛]`).ReplaceAllString(text, "$0$0")
		}},
	}
}

// script returns the commands that set the variables. It unsets those that are empty.
func (d dialect) script(env access.DockerEnv) string {
	var script strings.Builder
	for _, v := range [][2]string{{"DOCKER_HOST", env.Host}, {"DOCKER_TLS_VERIFY", env.TLSVerify}, {"DOCKER_CERT_PATH", env.CertPath}} {
		if v[1] == "" {
			fmt.Fprintf(&script, d.unset, v[0])
		} else {
			fmt.Fprintf(&script, d.set, v[0], d.escape(v[1]))
		}
	}
	return script.String()
}

func newDockerEnvCommand(a *app) *cobra.Command {
	var (
		shell string
		unset bool
	)
	cmd := &cobra.Command{
		Use:   "docker-env [NAME]",
		Short: "Print the variables that point docker at a Swarm cluster",
		Example: "  eval \"$(kcl docker-env)\"\n  kcl docker-env --shell fish | source\n" +
			"  kcl docker-env --shell powershell | Invoke-Expression\n  eval \"$(kcl docker-env --unset)\"",
		Args: a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := dialectOf(shell)
			if err != nil {
				return err
			}
			if unset {
				// This needs no cluster, because it is most useful after a delete.
				return printDockerEnv(a, d, access.DockerEnv{})
			}
			return a.withCluster(cmd.Context(), func(cluster *existing.Cluster) error {
				env, err := access.WriteDockerEnv(cluster)
				if err != nil {
					return err
				}
				a.console.Notes(access.DockerEnvNote(cluster))
				return printDockerEnv(a, d, env)
			})
		},
	}
	cmd.Flags().StringVar(&shell, "shell", "sh", "the shell to print commands for: sh (also for bash and zsh), fish or powershell")
	cmd.Flags().BoolVarP(&unset, "unset", "u", false, "print the commands that unset the variables")
	return cmd
}

func dialectOf(shell string) (dialect, error) {
	if alias, found := map[string]string{"bash": "sh", "zsh": "sh", "pwsh": "powershell"}[shell]; found {
		shell = alias
	}
	d, found := dialects()[shell]
	if !found {
		return d, usage("there is no shell %q", shell).WithFix("%s", spec.Suggest(shell, slices.Sorted(maps.Keys(dialects()))))
	}
	return d, nil
}

func printDockerEnv(a *app, d dialect, env access.DockerEnv) error {
	if a.json() {
		return a.encode(env)
	}
	_, err := fmt.Fprint(a.console.Out, d.script(env))
	return err
}
