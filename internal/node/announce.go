package node

import (
	_ "embed"
	"regexp"

	"example.com/kcl/internal/bootstrap"
)

var (
	//go:embed assets/kcl-host-key.sh
	hostKeyScript string
	//go:embed assets/kcl-host-key.service
	hostKeyUnit string
)

// Announcer prints a node's host key on its console at each boot, since a console's log may not outlast one.
func Announcer(user string) bootstrap.Config {
	return bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Script("kcl-host-key", hostKeyScript),
			bootstrap.Env("/etc/kcl/host-key.env", map[string]string{"KCL_LOGIN_USER": user}),
		},
		Units: []bootstrap.Unit{{Name: "kcl-host-key.service", Content: hostKeyUnit, Enable: true}},
	}
}

// announceScript prints it now. It needs no file of kcl's on the node.
func announceScript(user string) string { return Quote("sh", "-c", hostKeyScript, "sh", user) + "\n" }

// Announced returns the login user and the host key that a console's log ends with. Earlier keys may have been given up.
func Announced(console string) (user, hostKey string, found bool) {
	all := regexp.MustCompile(`(?m)^\r*kcl-host-key: ([a-z][a-z0-9_-]*) (ssh-ed25519 [A-Za-z0-9+/]{68})\r*$`).FindAllStringSubmatch(console, -1)
	if len(all) == 0 {
		return "", "", false
	}
	return all[len(all)-1][1], all[len(all)-1][2], true
}
