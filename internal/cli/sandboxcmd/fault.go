package sandboxcmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/sandbox"
	"example.com/kcl/internal/sandbox/api"
)

const faultHelp = `Make the running sandbox simulate a fault, until "kcl sandbox fault clear". The kinds of fault:

  429, 500, 503  answer with that status, and do not handle the request
  reset          cut the connection, and do not handle the request
  lost-reply     handle the request, then cut the connection
  expired-token  expire the request's token
  slow           delay the request
  mixed          429, 503, reset or expired-token, at random
  server-error   send new servers to ERROR
  volume-error   send new volumes to error`

func newFaultCommand() *cobra.Command {
	var fault api.Fault
	cmd := &cobra.Command{
		Use:   "fault KIND",
		Short: "Make the sandbox's APIs or servers fail",
		Long:  faultHelp,
		Example: `  kcl sandbox fault mixed --rate 0.2 --seed 7
  kcl sandbox fault lost-reply --service compute --method POST --path '/servers$' --times 1`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: api.FaultKinds(),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 1:
				fault.Kind = strings.ToLower(args[0])
				return runInject(cmd, fault)
			case fault != api.Fault{}:
				return failure.New(failure.BadInput, "specify the kind of fault: %s", strings.Join(api.FaultKinds(), ", "))
			}
			return cmd.Help()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&fault.Service, "service", "", "affect only this `SERVICE`, such as compute or nova")
	flags.StringVar(&fault.Method, "method", "", "affect only requests with this `METHOD`")
	flags.StringVar(&fault.Path, "path", "", "affect only requests whose path matches this `REGEXP`")
	flags.StringVar(&fault.Name, "name", "", "with server-error or volume-error, affect only those whose name matches this `REGEXP`")
	flags.IntVar(&fault.Times, "times", 0, "trigger the fault at most `N` times (default: no limit)")
	flags.Float64Var(&fault.Rate, "rate", 0, "affect each matching request with this `CHANCE`, such as 0.2 (default 1)")
	flags.Uint64Var(&fault.Seed, "seed", 0, "seed the random choices with this `NUMBER` (default 0)")
	flags.DurationVar(&fault.Delay, "delay", 0, "the delay of slow, and the Retry-After of a 429 (default 1s)")
	cmd.AddCommand(
		subcommand("fault list", "List the faults, and how often each was triggered", runFaultList),
		subcommand("fault clear", "Remove every fault", runFaultClear),
	)
	return cmd
}

func runInject(cmd *cobra.Command, fault api.Fault) error {
	for flag, zero := range map[string]bool{"rate": fault.Rate == 0, "times": fault.Times == 0} {
		if zero && cmd.Flags().Changed(flag) {
			return failure.New(failure.BadInput, "a fault with --%s 0 would never be triggered; give a larger value, or omit the flag", flag)
		}
	}
	s, err := sandbox.FromEnvironment()
	if err != nil {
		return err
	}
	faults, err := s.Inject(cmd.Context(), fault)
	if errors.As(err, new(sandbox.OptionsError)) {
		return failure.New(failure.BadInput, "%w", err)
	}
	if err != nil {
		return err
	}
	return printResult(cmd, faults, faults.String())
}

func runFaultList(cmd *cobra.Command, s sandbox.Sandbox) error {
	faults, err := s.Faults(cmd.Context())
	if err != nil {
		return err
	}
	return printResult(cmd, faults, faults.String())
}

func runFaultClear(cmd *cobra.Command, s sandbox.Sandbox) error {
	faults, err := s.ClearFaults(cmd.Context())
	if err != nil {
		return err
	}
	text := faults.String()
	if len(faults) > 0 {
		text = fmt.Sprint("Removed these faults:\n", text)
	}
	return printResult(cmd, faults, text)
}
