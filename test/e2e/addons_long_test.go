//go:build linux && e2e && long

package e2e

import (
	"testing"
	"time"
)

const (
	withSecret   = "workers: []\nfiles: [{path: /etc/token, secret: true, content: correct-horse}]\n"
	cinderVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: precious}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: cinder.csi.openstack.org, volumeHandle: some-volume}
`
)

// The sandbox has no image of Cinder CSI, so its objects are applied and its pods never start.
func TestLongAnAddonIsRemoved(t *testing.T) {
	c := newCluster(t, startLab(t), "lean", 1, withSecret)
	apply := func(flags ...string) result {
		return c.kcl(t, append([]string{"apply", "-f", "spec.yaml"}, flags...)...)
	}
	objects := func() result {
		return c.kubectl(t, "get", "-A", "-o", "name", "-l", "kcl/addon=cinder-csi",
			"pod,deployment,daemonset,configmap,serviceaccount,role,rolebinding,clusterrole,clusterrolebinding,storageclass,csidriver")
	}
	c.create(t).ok(t)
	c.openSSH(t)
	c.openKubectl(t)
	c.setFile(t, withSecret+"addons: {cinderCSI: true}")
	apply("--yes").is(t, 1, "cannot be pulled")
	c.kubectl(t, "apply", "-f", c.write(t, "volume.yaml", cinderVolume)).ok(t)

	c.setFile(t, withSecret+"addons: {cinderCSI: false}")
	apply("--yes", "--allow-destroy").is(t, 3, "still needed by PersistentVolume precious")
	c.kubectl(t, "delete", "pv", "precious").ok(t)
	apply("--yes").is(t, 3, "--allow-destroy")
	objects().is(t, 0, "storageclass", "daemonset")
	apply("--yes", "--allow-destroy").ok(t)
	eventually(t, time.Minute, func() string { return objects().prints("") })

	printed := c.kcl(t, "config")
	printed.is(t, 0, "# kept in the state")
	c.write(t, "spec.yaml", printed.stdout)
	apply("--dry-run", "--exit-code").ok(t)
	c.ssh(t, 0, "cat /etc/token").mustPrint(t, "correct-horse")
	c.deleteLeavesTheProjectAsItWas(t)
}
