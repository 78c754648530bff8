// Package machine runs the sandbox's servers as systemd containers, on a
// sealed network that carries their packets.
//
// A server's first process is this very binary, which Init turns into systemd.
// Everything that a server mounts lives in its own mount namespace, so the host
// only ever sees its processes, its cgroups and its directory.
//
// The isolation guards against accidents, not attacks: root in a server is root.
package machine

import "example.com/kcl/internal/sandbox/compute"

// Config says where a Host keeps its servers and what they can boot.
type Config struct {
	// Dir holds the servers' disks. It may hold other files too, but only one Host at a time.
	Dir string
	// Images maps an image's name to its root directory, which is never written to.
	Images map[string]string
	// External is the network that joins the servers to this machine.
	External compute.External
}
