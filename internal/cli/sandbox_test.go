package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// The daemon has its tests in package sandbox. These cover what the commands add.
func TestSandboxCommandsWithNoSandbox(t *testing.T) {
	t.Setenv("KCL_SANDBOX_HOME", t.TempDir())
	for _, c := range []struct{ args, stdout, failure string }{
		{args: "status", stdout: "State:  stopped"},
		{args: "status -o json", stdout: `"state": "stopped"`},
		{args: "down"},
		{args: "env", failure: "start one with `kcl sandbox up`"},
		{args: "resources", failure: "no sandbox is running"},
		{args: "up --containerd newest", failure: "use debian or upstream"},
		{args: "up --port 70000", failure: "out of range"},
		{args: "up --no-nodes --load x.tar", failure: "leave out one of them"},
		{args: "up --load missing.tar", failure: "cannot load missing.tar"},
		{args: "serve now", failure: "start the sandbox with `kcl sandbox up`"},
		{args: "upp", failure: `unknown command "upp"`},
	} {
		t.Run(c.args, func(t *testing.T) {
			var stdout, stderr bytes.Buffer
			root := &cobra.Command{Use: "kcl", SilenceUsage: true}
			root.PersistentFlags().StringP("output", "o", "text", "")
			root.AddCommand(newSandboxCommand())
			root.SetOut(&stdout)
			root.SetErr(&stderr)
			root.SetArgs(strings.Fields("sandbox " + c.args))
			err := root.ExecuteContext(t.Context())
			if (err != nil) != (c.failure != "") || (err != nil && !strings.Contains(err.Error(), c.failure)) {
				t.Errorf("got the error %v, want %q", err, c.failure)
			}
			if !strings.Contains(stdout.String(), c.stdout) || (c.stdout == "" && stdout.Len() > 0) {
				t.Errorf("got the output %q, want %q", &stdout, c.stdout)
			}
		})
	}
}
