package clusterfile

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

const (
	oldestDocker = "20.10.0"
	// longestSwarmPrefix leaves eight /24 subnets for overlay networks, and eight for each node's bridges.
	longestSwarmPrefix = 20
)

// checkEngine checks what depends on the choice between Kubernetes and Swarm, and drops the keys of the other orchestrator.
func checkEngine(r *report, c *spec.Cluster) {
	r.oneOf("engine", c.Engine, "Cluster.engine")
	switch c.Engine {
	case spec.EngineSwarm:
		checkSwarm(r, c)
	case spec.EngineKubernetes:
		checkKubernetesVersion(r, c)
		if count := c.ControlPlane.Count; count != 1 && count != 3 && count != 5 {
			r.add("controlPlane.count", "Write 1, 3 or 5.", "kcl creates a control plane of one, three or five nodes, not %d", count)
		}
	default:
		return
	}
	dropForeignKeys(r, c, "", reflect.ValueOf(c).Elem())
	c.Workers = slices.Clone(c.Workers) // The defaults may share the list.
	for i := range c.Workers {
		dropForeignKeys(r, c, spec.PoolPrefix(i+1), reflect.ValueOf(&c.Workers[i]).Elem())
	}
}

func checkSwarm(r *report, c *spec.Cluster) {
	if count := c.ControlPlane.Count; count != 1 && count != 3 {
		r.add("controlPlane.count", "Write 1 or 3.", "this release creates one Swarm manager or three, not %d", count)
	}
	if bits := c.Network.Services.Bits(); bits < 12 || bits > longestSwarmPrefix {
		r.add("network.services", fmt.Sprintf("Use a CIDR from /12 to /%d.", longestSwarmPrefix),
			"kcl cannot allocate Docker's networks from %s", c.Network.Services)
	}
	if mirror, err := url.Parse(c.Mirrors.Registry); err == nil && mirror.Host != "" && strings.Trim(mirror.Path, "/") != "" {
		r.add("mirrors.registry", "Use a registry at the root of its host.", "Docker cannot name an image in a registry that is under a path")
	}
	if c.API.Endpoint == spec.EndpointOctavia {
		drop(r, c, "api.endpoint", reflect.ValueOf(&c.API.Endpoint).Elem())
	}
	checkRelease(r, "components.docker", c.Components.Docker, oldestDocker)
	checkHTTPSUnlessPinned(r, c.Mirrors, "docker", "Docker", c.Components.Docker.Source)
}

// dropForeignKeys drops each key of a section whose `engine` tag names the other orchestrator.
func dropForeignKeys(r *report, c *spec.Cluster, prefix string, section reflect.Value) {
	for _, f := range spec.Fields(section.Type()) {
		field, value := prefix+spec.KeyOf(f), section.FieldByIndex(f.Index)
		if engine := f.Tag.Get("engine"); engine != "" && engine != c.Engine {
			drop(r, c, field, value)
		} else if value.Kind() == reflect.Struct {
			dropForeignKeys(r, c, field+".", value)
		}
	}
}

// drop clears a field that only the other orchestrator has. A site's defaults may set it, since they serve
// clusters of both kinds, but in the user's own file it is a mistake.
func drop(r *report, c *spec.Cluster, field string, value reflect.Value) {
	if r.positions.inUserFile(field) && !value.IsZero() {
		const inDocker = "Remove it; Docker's release includes everything that it needs."
		fix := map[string]string{
			"version":                "Remove it; components.docker.version selects Docker's version.",
			"backup":                 "Remove it: kcl takes snapshots of Kubernetes clusters only.",
			"api.endpoint":           "Use keepalived or nodes: one docker command makes several calls, which must reach the same manager.",
			"components.docker":      "Remove it, or write `engine: swarm`.",
			"reliability.rotateLogs": "Remove it; the kubelet rotates the logs of its containers.",
			"components.containerd":  inDocker, "components.runc": inDocker, "components.cni": inDocker,
		}[field]
		if strings.HasSuffix(field, "taints") {
			fix = "Use labels, and give services a constraint."
		}
		name, _ := c.Release()
		r.add(field, cmp.Or(fix, "Remove it."), "this does not apply to %s", name)
	}
	value.SetZero()
}
