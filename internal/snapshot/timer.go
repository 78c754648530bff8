package snapshot

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/vault"
)

var (
	//go:embed assets/kcl-snapshot.sh
	snapshotScript string
	//go:embed assets/kcl-snapshot.service
	serviceUnit string
	//go:embed assets/kcl-snapshot.timer
	timerUnit string
)

// The units that take snapshots.
const (
	ServiceUnit = "kcl-snapshot.service"
	TimerUnit   = "kcl-snapshot.timer"
)

const (
	// Directory holds a node's snapshots.
	Directory = "/var/lib/kcl/snapshots"
	// firstAfter is the longest time between a boot and the first snapshot.
	firstAfter = 15 * time.Minute
	// loginPrefix is the directory of the API server's client certificate for etcd, which every control-plane node has.
	loginPrefix = "/etc/kubernetes/pki/"
)

// Owner identifies the cluster and the node in the snapshots that a node takes.
type Owner struct {
	ClusterID, Cluster, Node, Settings string
}

// Tool returns the files that a node needs to take a snapshot on request.
func (o Owner) Tool() bootstrap.Config {
	return bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Script("kcl-snapshot", snapshotScript),
		bootstrap.Env("/etc/kcl/snapshot.env", map[string]string{
			"KCL_CLUSTER_ID": o.ClusterID, "KCL_CLUSTER": o.Cluster, "KCL_NODE": o.Node, "KCL_SETTINGS": o.Settings,
			"KCL_FOLDER": Directory, "KCL_LABEL": strings.TrimSpace(string(vault.Label(vault.Backup))),
			"KCL_DATABASE": etcd.DataMarker, "KCL_ENDPOINT": etcd.LocalEndpoint, "KCL_CA": loginPrefix + "etcd/ca.crt",
			"KCL_CERT": loginPrefix + "apiserver-etcd-client.crt", "KCL_KEY": loginPrefix + "apiserver-etcd-client.key",
		}),
	}}
}

// Destination lets a node write objects whose addresses start with Prefix. It is empty where no copies are made.
type Destination struct {
	Prefix, Query string
}

// Timer returns the files of Tool, and the timer that takes snapshots periodically.
func (o Owner) Timer(settings spec.Backup, to Destination) bootstrap.Config {
	seconds := func(d time.Duration) int { return int(d / time.Second) }
	every := settings.Interval()
	times := fmt.Sprintf("[Timer]\nOnActiveSec=%d\nOnUnitActiveSec=%d\n", seconds(min(every, firstAfter)), seconds(every))
	env := bootstrap.Env("/etc/kcl/snapshot-timer.env", map[string]string{
		"KCL_KEEP": strconv.Itoa(settings.Kept()), "KCL_INTERVAL": strconv.Itoa(seconds(every)),
		"KCL_COPIES": strconv.Itoa(settings.ObjectStorage.Kept()), "KCL_COPY_PREFIX": to.Prefix, "KCL_COPY_QUERY": to.Query,
	})
	return bootstrap.Merge(o.Tool(), bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Secret(env.Path, env.Content),
			bootstrap.Text("/etc/kcl/snapshot-recipients", strings.Join(settings.ObjectStorage.Recipients, "\n")+"\n"),
			bootstrap.DropIn(TimerUnit, "times.conf", times).Restarts(TimerUnit),
		},
		Units: []bootstrap.Unit{{Name: ServiceUnit, Content: serviceUnit}, {Name: TimerUnit, Content: timerUnit, Enable: !settings.Disabled}},
	})
}
