package cli

import (
	"strings"
	"testing"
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
		{args: "up --no-nodes --cidr 198.51.0.0/16", failure: "is not an IPv4 network of 256 addresses"},
		{args: "up --no-nodes --cidr 198.51.100.7/24", failure: "give --cidr one like 198.51.100.0/24"},
		{args: "up --port 70000", failure: "out of range"},
		{args: "up --no-nodes --load x.tar", failure: "leave out one of them"},
		{args: "up --load missing.tar", failure: "cannot load missing.tar"},
		{args: "up --no-nodes --profile ovn,ovh", failure: `no profile "ovh"; choose from baremetal, bastion, dead-amphora,`},
		{args: "up --profile bastion --profile Provider-Network", failure: "cannot be combined"},
		{args: "fault", stdout: "lost-reply"},
		{args: "fault 503", failure: "no sandbox is running"},
		{args: "fault list", failure: "no sandbox is running"},
		{args: "fault clear", failure: "no sandbox is running"},
		{args: "fault --times 1", failure: "specify the kind"},
		{args: "fault 404", failure: "choose from 429, 500,"},
		{args: "fault 503 --rate 20", failure: "such as 0.2"},
		{args: "fault 503 --rate 0", failure: "would never be triggered"},
		{args: "fault 503 --times 0", failure: "would never be triggered"},
		{args: "fault 503 --path (", failure: "give a regular expression"},
		{args: "serve now", failure: "start the sandbox with `kcl sandbox up`"},
		{args: "upp", failure: `has no command "upp"`},
	} {
		t.Run(c.args, func(t *testing.T) {
			got := run(nil, strings.Fields("sandbox "+c.args)...)
			if (got.exit != 0) != (c.failure != "") || !strings.Contains(got.stderr, c.failure) {
				t.Errorf("got %v, want the error %q", got, c.failure)
			}
			if !strings.Contains(got.stdout, c.stdout) || (c.stdout == "" && got.stdout != "") {
				t.Errorf("got the output %q, want %q", got.stdout, c.stdout)
			}
		})
	}
}
