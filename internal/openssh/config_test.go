package openssh

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
)

// routeToCloud returns the route to the host "cloud" for a user who has that ssh_config, and no variable but HOME.
func routeToCloud(t *testing.T, config string) []Host {
	t.Helper()
	env := map[string]string{"HOME": t.TempDir()}
	dir := filepath.Join(env["HOME"], ".ssh")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	route, err := Route(func(name string) string { return env[name] }, Destination{Host: "cloud"})
	if err != nil {
		t.Fatalf("%q: %v", config, err)
	}
	return route
}

func TestBlocksApplyAsInSSH(t *testing.T) {
	const named = "Host cloud\nHostName b.corp.example\n"
	for config, want := range map[string]string{
		"Host other\tcloud\t# office\nPort 2\n":                       "cloud:2",
		"Host=\"cloud\"\nPort 2\n":                                    "cloud:2",
		"Match all\nPort 2\n":                                         "cloud:2",
		"Match host other,cloud # office\nPort 2\n":                   "cloud:2",
		named + "Match host *.corp.example\nPort 2\n":                 "b.corp.example:2",
		named + "Match host cloud\nPort 2\n":                          "b.corp.example:22",
		named + "Match originalhost cloud\nPort 2\n":                  "b.corp.example:2",
		"Match host *.corp.example\nPort 2\n" + named:                 "b.corp.example:22",
		"Host gate\nProxyCommand none\nHost *\nProxyJump gate\n":      "gate:22 cloud:22",
		"Host gate\nProxyJump none\nHost *\nProxyJump gate\nPort 2\n": "gate:2 cloud:2",
	} {
		var addresses []string
		for _, host := range routeToCloud(t, config) {
			addresses = append(addresses, host.Address()+host.Ignored)
		}
		if got := strings.Join(addresses, " "); got != want {
			t.Errorf("%q leads to %s, want %s", config, got, want)
		}
	}
}

func TestSettingsForKeysAreRead(t *testing.T) {
	host := routeToCloud(t, `UserKnownHostsFile = "/my keys/a" b "c" # three files
GlobalKnownHostsFile "/all keys"
HostKeyAlias office
IdentitiesOnly yes
`)[0]
	if got := fmt.Sprintf("%q", host.KnownHostsFiles); got != `["/my keys/a" "b" "c" "/all keys"]` || host.HostKeyAlias != "office" || !host.Only {
		t.Errorf("got %+v", host)
	}
}

func TestTheDefaultUserNeedsNoVariable(t *testing.T) {
	account, err := user.Current()
	if err != nil {
		t.Skip("this process has no account: ", err)
	}
	if got := routeToCloud(t, "")[0].User; got != account.Username {
		t.Errorf("got the user %q, want %q", got, account.Username)
	}
}
