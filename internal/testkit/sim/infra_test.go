package sim

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/fakecluster"
)

// applyKeys applies the file with those further keys, kills that run at random, and demands that the cluster then has no drift.
func (q *sequence) applyKeys(keys string) {
	q.file.more = keys
	c := applyCommand(q.file)
	c.size = 15
	q.finish(c, true)
	q.checkDryRun()
}

// inCloud calls OpenStack as the cluster's owner might.
func (q *sequence) inCloud(do func(context.Context, *cloud.Session) error) {
	project, err := (&process{site: q.site}).env().LogIn(context.Background())
	if q.must(err); err == nil {
		q.must(do(context.Background(), project.Cloud))
	}
}

// cloudHas demands how many resources of a kind have the text in their name.
func (q *sequence) cloudHas(want int, kind, text string) {
	found := slices.DeleteFunc(q.site.cloud.Resources(), func(r api.Resource) bool { return r.Kind != kind || !strings.Contains(r.Name, text) })
	if len(found) != want {
		q.violation("want %d of the kind %s with %q, and the cloud has %v", want, kind, text, found)
	}
}

func (q *sequence) worker() (id string) {
	return q.servers(func(s *fakecluster.Server) bool { return !s.IsControlPlane() })[0].ID
}

func TestDisksAreAddedGrownAndRemoved(t *testing.T) {
	onBothEngines(t, 1, 1, func(q *sequence) {
		q.applyKeys(", volumes: [{name: data, size: 5, mount: /srv/data}, {name: raw, size: 1}]")
		q.cloudHas(2, "volume", "data")
		q.applyKeys(", volumes: [{name: data, size: 7, mount: /srv/data}]")
		q.cloudHas(0, "volume", "raw")
		smaller := q.file
		smaller.more = ", volumes: [{name: data, size: 6, mount: /srv/data}]"
		if _, err := q.run(applyCommand(smaller), nil); !failure.Is(err, failure.Refused) {
			q.violation("a disk that shrinks had to be refused")
		}
		q.finish(replaceCommand("node-1"), true)
		q.cloudHas(2, "volume", "data")
		q.applyKeys("")
		q.cloudHas(0, "volume", "")
	})
}

// No drain comes before the removal of a node that is down, so the plan looks at that step too.
func TestABrokenNodeWithADataVolumeCanBeReplaced(t *testing.T) {
	onBothEngines(t, 1, 2, func(q *sequence) {
		q.applyKeys(", volumes: [{name: data, size: 1, mount: /srv/data}]")
		q.site.change(func() { breakDisk(q.site.world.Servers[1]) })
		q.finish(replaceCommand("node-1"), false)
		q.cloudHas(3, "volume", "data")
		q.checkAgreement()
		q.applyKeys("")
	})
}

func TestFirewallRulesAndTheUsersGroupsFollowTheFile(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		var own *groups.SecGroup
		q.inCloud(func(ctx context.Context, s *cloud.Session) (err error) {
			own, err = groups.Create(ctx, s.Network, groups.CreateOpts{Name: "office"}).Extract()
			return err
		})
		portsWithIt := func(want int) {
			q.inCloud(func(ctx context.Context, s *cloud.Session) error {
				all, err := resource.ListAll(ctx, ports.List(s.Network, nil), ports.ExtractPorts)
				if got := len(slices.DeleteFunc(all, func(p ports.Port) bool { return !slices.Contains(p.SecurityGroups, own.ID) })); got != want {
					q.violation("%d ports have the user's group, want %d", got, want)
				}
				return err
			})
		}
		q.play(swarmFile(1, 1), func() {
			q.applyKeys(", securityGroups: [office], firewall: [{port: 8080, from: 192.0.2.0/24}]")
			portsWithIt(2)
			q.cloudHas(2, "security_group", "firewall")
			q.applyKeys("")
			portsWithIt(0)
			q.cloudHas(0, "security_group", "firewall")
		})
	})
}

func TestMetadataFollowsTheFileAndKeepsWhatOthersHaveSet(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		has := func(want string) {
			q.inCloud(func(ctx context.Context, s *cloud.Session) error {
				m, err := servers.Metadata(ctx, s.Compute, q.worker()).Extract()
				if got := m["team"] + "/" + m["theirs"]; got != want {
					q.violation("the metadata is %s, want %s", got, want)
				}
				return err
			})
		}
		q.play(swarmFile(1, 1), func() {
			q.applyKeys(", metadata: {team: a}, tags: [prod]")
			q.inCloud(func(ctx context.Context, s *cloud.Session) error {
				return servers.UpdateMetadata(ctx, s.Compute, q.worker(), servers.MetadataOpts{"team": "edited", "theirs": "x"}).Err
			})
			q.finish(repairCommand(), false)
			has("a/x")
			q.applyKeys("")
			has("/x")
		})
	})
}

func TestMonitoringAndRegistriesAreTurnedOnAndOff(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.site.variables["PASSWORD"] = "a registry's password"
		holders := func(want int) {
			if got := q.servers(func(s *fakecluster.Server) bool {
				return strings.Contains(s.Disk.Read("/etc/containerd/config.toml"), "a registry's password")
			}); len(got) != want {
				q.violation("%d nodes have the password, want %d", len(got), want)
			}
		}
		q.play(kubernetesFile(3, 1), func() {
			q.applyKeys(", monitoring: true, registries: [{host: r.example.org, user: team, passwordEnv: PASSWORD}]")
			holders(4)
			q.applyKeys("")
			holders(0)
			q.checkAgreement()
		})
	})
}
