package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/sandbox"
	"example.com/kcl/internal/sandbox/api"
)

const sandboxFaultHelp = `Make the running sandbox misbehave, until "kcl sandbox fault clear". The kinds:

  429, 500, 503  answer so, and do not handle the request
  reset          cut the connection, and do not handle the request
  lost-reply     handle the request, then cut the connection
  expired-token  end the life of the request's token
  slow           hold the request back
  mixed          429, 503, reset or expired-token, at random
  server-error   send new servers to ERROR
  volume-error   send new volumes to error`

func newSandboxFaultCommand() *cobra.Command {
	var fault api.Fault
	cmd := &cobra.Command{
		Use:   "fault KIND",
		Short: "Make the sandbox's APIs or servers fail",
		Long:  sandboxFaultHelp,
		Example: `  kcl sandbox fault mixed --rate 0.2 --seed 7
  kcl sandbox fault lost-reply --service compute --method POST --path '/servers$' --times 1`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: api.FaultKinds(),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 1:
				fault.Kind = strings.ToLower(args[0])
				return runSandboxInject(cmd, fault)
			case fault != api.Fault{}:
				return usage("name the kind of fault: %s", strings.Join(api.FaultKinds(), ", "))
			}
			return cmd.Help()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&fault.Service, "service", "", "hit only this `SERVICE`, such as compute or nova")
	flags.StringVar(&fault.Method, "method", "", "hit only requests with this `METHOD`")
	flags.StringVar(&fault.Path, "path", "", "hit only requests whose path holds a match of this `REGEXP`")
	flags.StringVar(&fault.Name, "name", "", "with server-error or volume-error, hit only those whose name holds a match of this `REGEXP`")
	flags.IntVar(&fault.Times, "times", 0, "fire at most `N` times (default: no limit)")
	flags.Float64Var(&fault.Rate, "rate", 0, "hit each match with this `CHANCE`, such as 0.2 (default 1)")
	flags.Uint64Var(&fault.Seed, "seed", 0, "draw the chances from this `NUMBER` (default 0)")
	flags.DurationVar(&fault.Delay, "delay", 0, "how long slow takes, and a 429's Retry-After (default 1s)")
	cmd.AddCommand(
		sandboxSubcommand("list", "List the faults, and how often each has fired", runSandboxFaultList),
		sandboxSubcommand("clear", "Remove every fault", runSandboxFaultClear),
	)
	return cmd
}

func runSandboxInject(cmd *cobra.Command, fault api.Fault) error {
	for flag, zero := range map[string]bool{"rate": fault.Rate == 0, "times": fault.Times == 0} {
		if zero && cmd.Flags().Changed(flag) {
			return usage("a fault with --%s 0 would never fire; give more, or leave the flag out", flag)
		}
	}
	s, err := sandbox.FromEnvironment()
	if err != nil {
		return err
	}
	faults, err := s.Inject(cmd.Context(), fault)
	if errors.As(err, new(sandbox.OptionsError)) {
		return usage("%w", err)
	}
	if err != nil {
		return err
	}
	return printSandboxResult(cmd, faults, faults.String())
}

func runSandboxFaultList(cmd *cobra.Command, s sandbox.Sandbox) error {
	faults, err := s.Faults(cmd.Context())
	if err != nil {
		return err
	}
	return printSandboxResult(cmd, faults, faults.String())
}

func runSandboxFaultClear(cmd *cobra.Command, s sandbox.Sandbox) error {
	faults, err := s.ClearFaults(cmd.Context())
	if err != nil {
		return err
	}
	text := faults.String()
	if len(faults) > 0 {
		text = fmt.Sprint("Removed these faults:\n", text)
	}
	return printSandboxResult(cmd, faults, text)
}
