//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"

	"example.com/kcl/internal/testkit/distrotest"
)

const swarmAlone = `engine: swarm
controlPlane: {image: flatcar-stand-in, flavor: m1.small}
workers: []
files: [{path: /etc/site.env, content: "WORD='open sesame'", secret: true}]
units:
  - name: site.service
    content: |
      [Service]
      Type=oneshot
      EnvironmentFile=/etc/site.env
      ExecStart=/bin/sh -c 'echo "$WORD" >/var/lib/word'
      [Install]
      WantedBy=multi-user.target
preBootstrap: ["test ! -e /opt/kcl/bin/dockerd"]
postBootstrap: ["docker node ls --format '{{.Status}} {{.ManagerStatus}}' >/var/lib/nodes"]
`

func TestOneManagerWithItsOwnBootstrapUnderIgnition(t *testing.T) {
	c := newCluster(t, startLab(t), "alone", 1, swarmAlone)
	c.create(t).is(t, 0, "container-network: skipped", "service: ok", "Cluster alone is ready.")
	c.openSSH(t)
	c.ssh(t, 0, "cat /var/lib/word /var/lib/nodes").mustPrint(t, "open sesame\nReady Leader")
	if config := c.ignitionConfig(t, 0); !strings.Contains(config, "dockerd") || strings.Contains(config, "sesame") {
		t.Errorf("the user-data lacks Docker, or holds the secret:\n%s", config)
	}
	c.deleteLeavesTheProjectAsItWas(t)
}

// ignitionConfig returns a node's user-data, unpacked.
func (c *cluster) ignitionConfig(t *testing.T, node int) string {
	t.Helper()
	return distrotest.Unpack(t, []byte(c.ssh(t, node, "cat /var/lib/cloud/seed/config_drive/openstack/latest/user_data").ok(t)))
}
