//go:build linux && openstack

package openstack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
)

// desk is where someone runs kcl: a directory with a clouds.yaml, and with no state at first.
type desk struct {
	dir, account string
}

// desk sets an account up to run kcl. The site defaults may be nil.
func (p *project) desk(t testing.TB, account string, siteDefaults object) desk {
	t.Helper()
	clouds := map[string]object{}
	for name, auth := range p.accounts {
		clouds[name] = cloudsEntry(auth, p.region)
	}
	if siteDefaults != nil {
		clouds[account]["kcl"] = siteDefaults
	}
	file, err := json.Marshal(object{"clouds": clouds})
	check(t, err)
	d := desk{dir: t.TempDir(), account: account}
	d.write(t, "clouds.yaml", string(file))
	return d
}

// trusteeDefaults are the site defaults of an operator who has set a domain aside for trustees.
func (p *project) trusteeDefaults() object {
	return object{"identity": object{"trusteeAdmin": trusteeAdmin, "trusteeDomain": p.trusteeDomain}}
}

func cloudsEntry(a gophercloud.AuthOptions, in region) object {
	auth := map[string]string{
		"auth_url": authURL, "user_id": a.UserID, "username": a.Username, "user_domain_id": a.DomainID, "password": a.Password,
		"application_credential_id": a.ApplicationCredentialID, "application_credential_secret": a.ApplicationCredentialSecret,
	}
	entry := object{"auth": auth, "region_name": in.name}
	switch {
	case a.ApplicationCredentialID != "":
		entry["auth_type"] = "v3applicationcredential"
	case a.Scope.ProjectName != "":
		auth["project_name"], auth["project_domain_id"] = a.Scope.ProjectName, a.Scope.DomainID
	default:
		auth["project_id"], auth["domain_id"] = a.Scope.ProjectID, a.Scope.DomainID
	}
	maps.DeleteFunc(auth, func(_, value string) bool { return value == "" })
	return entry
}

func (d desk) write(t testing.TB, name, content string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o600))
}

// createArgs writes a cluster file, and returns a create that goes as far as servers with no machine can.
func (d desk) createArgs(t testing.TB, name, rest string) []string {
	t.Helper()
	d.write(t, name+".yaml", "name: "+name+"\nimage: debian-12\nflavor: m1.medium\n"+rest)
	return []string{"create", "--yes", "--until", "servers", "-f", name + ".yaml"}
}

func (d desk) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Getenv("KCL_TEST_BINARY"), args...)
	cmd.Dir, cmd.WaitDelay = d.dir, time.Second
	cmd.Env = []string{"HOME=" + d.dir, "KCL_HOME=" + d.dir + "/state", "OS_CLOUD=" + d.account}
	return cmd
}

func (d desk) kcl(t testing.TB, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var output bytes.Buffer
	cmd := d.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Run(); ctx.Err() != nil || err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%s: %v\n%s", cmd, err, &output)
	}
	return result{command: cmd.String(), output: output.String(), exit: cmd.ProcessState.ExitCode()}
}

// result is what a command did.
type result struct {
	command, output string
	exit            int
}

func (r result) String() string { return fmt.Sprintf("%s\nexit %d\n%s", r.command, r.exit, r.output) }

// is demands an exit code, and each text somewhere in the output.
func (r result) is(t testing.TB, exit int, texts ...string) {
	t.Helper()
	if r.exit != exit {
		t.Fatalf("want exit %d from %s", exit, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.output, text) {
			t.Fatalf("want %q from %s", text, r)
		}
	}
}
