// Package cli is kcl's command line: its commands, their flags and the exit codes.
//
// Each command has a constructor, which takes the app that all commands share. A command that changes something plans an
// operation, and hands it to a runner.
package cli

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/cli/console"
	"example.com/kcl/internal/cli/sandboxcmd"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox"
)

// Process is everything that kcl takes from its process. Tests supply their own.
type Process struct {
	// Program is the path or name by which kcl was started.
	Program        string
	Args           []string
	Getenv         func(string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals carries Ctrl-C and SIGTERM.
	Signals <-chan os.Signal
	// Now, if set, replaces the system clock.
	Now func() time.Time
	// NewSigningKey, if set, replaces the generation of a new cluster's RSA key.
	NewSigningKey func() (pki.Pair, error)
}

// Main runs kcl as this process, and returns its exit code.
func Main() int {
	sandbox.Init()
	delayCollection()
	return Run(Process{
		Program: os.Args[0], Args: os.Args[1:], Getenv: os.Getenv,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Signals: notifySignals(),
	})
}

// delayCollection lets the heap reach 16 MB instead of 4 MB before the next garbage collection, which a short command
// then never needs. The usual pace returns after that collection, so a large heap grows no further than it otherwise would.
func delayCollection() {
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(400)
		// The object has a pointer, because the cleanup of a tiny object without one may never run.
		runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
	}
}

// Run runs one command line, and returns its exit code.
func Run(p Process) int {
	stdout := &console.CheckedWriter{Writer: p.Stdout}
	p.Stdout = stdout
	a := newApp(p)
	a.interrupts = watchSignals(p.Signals)
	defer a.interrupts.close()

	root := newRootCommand(a)
	root.SetArgs(p.Args)
	root.SetIn(p.Stdin)
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	cmd, err := root.ExecuteContextC(a.interrupts.first)
	if lost := lostOutput(stdout.Err(), err); lost != nil {
		err, a.parsed = lost, true
	}
	return reportExit(a, cmd, err)
}

// Commands returns the tree of commands, for the manual.
func Commands() *cobra.Command { return newRootCommand(newApp(Process{})) }

func newRootCommand(a *app) *cobra.Command {
	var version bool
	root := &cobra.Command{
		Use:               a.program,
		Short:             "Kubernetes and Swarm clusters on OpenStack, from a clouds.yaml and a stock image",
		Long:              introduction,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.begin,
		Args:              cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if version {
				return printVersion(a)
			}
			return cmd.Help()
		},
	}
	root.Flags().BoolVar(&version, "version", false, "print kcl's version")
	a.flags.addTo(root)
	addCommands(a, root)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetUsageFunc(printUsage)
	completeHelp(root)
	explainArguments(root)
	addCompletions(a, root)
	return root
}

// addCommands adds the commands in the groups, and in the order, in which the help lists them.
func addCommands(a *app, root *cobra.Command) {
	group := func(title string, constructors ...func(*app) *cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for i, newCommand := range constructors {
			cmd := newCommand(a)
			cmd.GroupID, cmd.Annotations = title, map[string]string{helpOrder: fmt.Sprintf("%02d", i)}
			root.AddCommand(cmd)
		}
	}
	group("Create and use a cluster", newCreateCommand, newKubeconfigCommand, newDockerEnvCommand, newListCommand, newStatusCommand, newDashboardCommand,
		newDeleteCommand, newUnprotectCommand)
	group("Change a cluster", newConfigCommand, newApplyCommand, newScaleCommand, newVersionsCommand, newUpgradeCommand, newRotateCommand, newStopCommand, newStartCommand)
	group("Maintain nodes", newDrainCommand, newUncordonCommand, newRebootCommand, newReplaceCommand, newAgentCommand)
	group("Find and fix faults", newDoctorCommand, newRepairCommand, newLogsCommand, newSSHCommand, newVerifyCommand, newBundleCommand, newFlannelCommand)
	group("Back up and restore the cluster's data (etcd)", newBackupCommand, newSnapshotsCommand, newRestoreCommand)
	group("Share kcl's state and keys with a team", newExportCommand, newImportCommand, newRecoverCommand, newUnlockCommand)
	group("Write a cluster file", newExplainCommand, newValidateCommand, newRenderCommand, newSchemaCommand)
	group("Prepare a cloud", newCloudCommand, newImageCommand, newMirrorCommand, func(a *app) *cobra.Command { return sandboxcmd.New(a.env) })
	root.AddCommand(newVersionCommand(a))
}

// showHelp is the RunE of a command that only groups others. Without a RunE, cobra answers a mistyped subcommand with success.
func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }
