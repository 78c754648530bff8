package etcd

import (
	_ "embed"
	"strconv"

	"example.com/kcl/internal/bootstrap"
)

var (
	//go:embed assets/etcd.service
	unitFile string
	//go:embed assets/etcd-user.conf
	ownUserSettings string
	//go:embed assets/kcl-etcd-user.service
	userUnitFile string
	//go:embed assets/etcd-start.conf
	tunedSettings string
	//go:embed assets/etcd-start.sh
	startScript string
	//go:embed assets/kcl-etcd-defrag.sh
	defragScript string
	//go:embed assets/kcl-etcd-defrag.service
	defragUnitFile string
	//go:embed assets/kcl-etcd-defrag.timer
	defragTimerFile string
)

const (
	// DefaultQuota is etcd's own limit on the size of its database, in bytes.
	DefaultQuota int64 = 2 << 30
	// TunedQuota is the same on every node, since the first member to reach its quota stops all writes.
	TunedQuota int64 = 4 << 30

	// DefragEnvFile exists on a node that has the defragmentation timer.
	DefragEnvFile = "/etc/kcl/etcd-defrag.env"

	// defragLock is held in etcd while a member is defragmented. That member cannot renew
	// the lock's lease meanwhile, so the lease lasts longer than MaintenanceTimeout.
	defragLock        = "/kcl/defragment"
	defragLockSeconds = 360
)

// Options are the optional parts of a member's service.
type Options struct {
	// OwnUser runs etcd as the user etcd, and not as root.
	OwnUser bool
	// Tuned sets TunedQuota, corruption checks and watch progress notifications.
	Tuned bool
	// Metrics serves the member's metrics and health at MetricsPort, with no TLS and no login.
	Metrics bool
}

// service returns etcd's unit. The options are appended to the unit's own file, so that one
// file sync turns them on or off with a single restart, and users' drop-ins override them.
func (o Options) service() (config bootstrap.Config) {
	unit := bootstrap.Unit{Name: Unit, Content: unitFile, Enable: true, Private: o.OwnUser, RestartOnChange: true}
	if o.OwnUser {
		unit.Content += "\n" + ownUserSettings
		config.Units = append(config.Units, bootstrap.Unit{Name: "kcl-etcd-user.service", Content: userUnitFile})
	}
	if o.Tuned {
		unit.Content += "\n" + tunedSettings + "Environment=ETCD_QUOTA_BACKEND_BYTES=" + strconv.FormatInt(TunedQuota, 10) + "\n"
		config.Files = append(config.Files, bootstrap.Script("etcd-start", startScript).SentAtContact())
	}
	config.Units = append(config.Units, unit)
	return config
}

// pkiFile returns a certificate or a key. With OwnUser, the directory passes the group etcd on to each new file.
func (o Options) pkiFile(name, content string) bootstrap.File {
	file := bootstrap.Secret(pkiDir+name, content)
	if o.OwnUser {
		file.Mode = 0o640
	}
	return file
}

// DefragTimer returns the timer that defragments a node's member. It logs in as root with the files at those paths.
func DefragTimer(certFile, keyFile string) bootstrap.Config {
	return bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Script("kcl-etcd-defrag", defragScript).SentAtContact(),
			bootstrap.Env(DefragEnvFile, map[string]string{
				"ETCDCTL_ENDPOINTS": LocalEndpoint, "ETCDCTL_CACERT": pkiDir + "ca.crt", "ETCDCTL_CERT": certFile, "ETCDCTL_KEY": keyFile,
				"KCL_DATA_DIR": dataDir, "KCL_HOSTS": "/etc/kcl/hosts", "KCL_TIMEOUT": MaintenanceTimeout.String(),
				"KCL_LOCK": defragLock, "KCL_LOCK_SECONDS": strconv.Itoa(defragLockSeconds),
			}),
		},
		Units: []bootstrap.Unit{
			{Name: "kcl-etcd-defrag.service", Content: defragUnitFile},
			{Name: "kcl-etcd-defrag.timer", Content: defragTimerFile, Enable: true},
		},
	}
}
