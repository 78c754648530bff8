package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/spec/clusterfile"
)

func usage(format string, args ...any) *failure.Error {
	return failure.New(failure.BadInput, format, args...).WithCode(failure.CodeUsage)
}

// exitStatus ends kcl with an exit code and no message.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// lostOutput returns the error to report for a failed write to standard output.
// It returns nil if no write failed, or if the command's own error says more.
func lostOutput(writeErr, commandErr error) error {
	if writeErr == nil || commandErr != nil && !errors.Is(commandErr, writeErr) && !errors.As(commandErr, new(exitStatus)) {
		return nil
	}
	return failure.New(failure.Failed, "could not write to standard output: %w", writeErr).
		WithFix("The output is incomplete, but any change that the command made is still in effect. Check the free space where the output goes.")
}

// reportExit prints a command's error, if there is one, and returns the exit code.
func reportExit(a *app, cmd *cobra.Command, err error) int {
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case !a.parsed && failure.Describe(err).Fix == "":
		err = usage("%w", err).WithFix("See `%s --help`.", cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		err = failure.New(failure.Interrupted, "interrupted")
	case cmd.Context().Err() != nil && errors.Is(err, context.DeadlineExceeded):
		err = failure.New(failure.Failed, "the --timeout of %s has expired: %w", a.flags.timeout, err).WithCode(failure.CodeTimedOut).WithFix("Pass a longer --timeout.")
	case failure.Describe(err).Code == "" && errors.As(err, new(clusterfile.Problems)):
		err = failure.New(failure.Describe(err).Class, "%w", err).WithCode(failure.CodeInvalidFile)
	}
	code := map[failure.Class]int{
		failure.Failed: 1, failure.Transient: 1, failure.BadInput: 2, failure.Refused: 3, failure.Interrupted: 130,
	}[failure.Describe(err).Class]
	report.Error(a.console.Err, err)
	report.Line(a.console.Err, "Error code: %s", failure.CodeOf(err))
	if a.json() {
		_ = a.encode(errorEvent(err, code)) // The error is already on standard error.
	}
	return code
}

func errorEvent(err error, code int) any {
	var problems clusterfile.Problems
	errors.As(err, &problems)
	described := failure.Describe(err)
	return struct {
		Schema   int                  `json:"schema"`
		Kind     string               `json:"kind"`
		Error    string               `json:"error"`
		Code     failure.Code         `json:"code"`
		Fix      string               `json:"fix,omitempty"`
		Evidence []string             `json:"evidence,omitempty"`
		Problems clusterfile.Problems `json:"problems,omitempty"`
		Exit     int                  `json:"exit"`
	}{engine.Schema, "error", err.Error(), failure.CodeOf(err), described.Fix, described.Evidence, problems, code}
}
