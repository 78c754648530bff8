package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/apply"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/ops/destroy"
	"example.com/kcl/internal/ops/power"
	"example.com/kcl/internal/ops/reboot"
	"example.com/kcl/internal/ops/repair"
	"example.com/kcl/internal/ops/replace"
	"example.com/kcl/internal/ops/restore"
	"example.com/kcl/internal/ops/rotate"
	"example.com/kcl/internal/ops/scale"
	"example.com/kcl/internal/ops/upgrade"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// clusterFile is the part of a cluster file that the simulator varies.
type clusterFile struct {
	// addons turns on the default add-ons of Kubernetes, which take much of a sequence's time.
	swarm, addons         bool
	controlPlane, workers int
	// version is that of Kubernetes or of Docker.
	version, endpoint string
	// more holds further keys, each with a comma before it.
	more string
	// morePool holds further keys of the workers' pool, likewise.
	morePool string
	// flavors holds the control plane's, and the workers'.
	flavors   [2]string
	extraSANs []string
	ntp       []string
	label     string
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// versions returns the one that a cluster starts with, and the one that it can be upgraded to.
func versions(swarm bool) (first, next string) {
	if swarm {
		return "29.0.0", spec.Defaults().Components.Docker.Version
	}
	return releases.For(fmt.Sprintf("1.%d.0", releases.Default().Minor()-1)).Patch, releases.Default().Patch
}

func randomFile(random *rand.Rand) clusterFile {
	f := clusterFile{
		swarm: random.IntN(2) == 0, addons: random.IntN(4) == 0, controlPlane: pick(random, 1, 1, 3), workers: pick(random, 0, 1, 2, 2),
		endpoint: pick(random, "keepalived", "keepalived", "octavia", "nodes"), flavors: [2]string{"m1.medium", "m1.medium"}, label: "a",
	}
	if f.version, _ = versions(f.swarm); f.swarm && f.endpoint == "octavia" {
		f.endpoint = "keepalived"
	}
	return f
}

// following returns the file as `kcl config` would print it, after other commands have changed the cluster's.
func (f clusterFile) following(saved *spec.Cluster) clusterFile {
	pools := saved.Pools()
	_, f.version = saved.Release()
	f.controlPlane, f.workers, f.flavors = pools[0].Count, pools[1].Count, [2]string{pools[0].Flavor, pools[1].Flavor}
	f.extraSANs, f.ntp, f.label = saved.API.ExtraSANs, saved.Network.NTP, pools[1].Labels["tier"]
	return f
}

func (f clusterFile) String() string {
	software := "version: " + f.version
	if f.swarm {
		software = "engine: swarm, components: {docker: {version: " + f.version + "}}"
	} else if !f.addons {
		software += ", addons: {cloudController: false, cinderCSI: false, networkPolicy: false, metricsServer: false}"
	}
	return fmt.Sprintf("{name: %s, image: debian-12, %s, controlPlane: {count: %d, flavor: %s}, workers: [{name: default, count: %d, flavor: %s, labels: {tier: %s}%s}], "+
		"api: {endpoint: %s, extraSANs: [%s]}, network: {ntp: [%s]}}",
		clusterName, software+f.more, f.controlPlane, f.flavors[0], f.workers, f.flavors[1], f.label, f.morePool, f.endpoint, strings.Join(f.extraSANs, ", "), strings.Join(f.ntp, ", "))
}

func (f clusterFile) document() (clusterfile.Document, error) {
	return clusterfile.Parse("cluster.yaml", strings.NewReader(f.String()))
}

// command is one command line.
type command struct {
	line string
	plan planner
	// nodes are the ones that it names.
	nodes          []string
	maxUnavailable int
	maxSurge       string
	dryRun         bool
	// size is about how many changes it makes at most, so that a kill can hit any part of it.
	size int
	// finishedByApply is set if an apply of the saved file also finishes it.
	finishedByApply bool
}

type planner func(context.Context, session.Env, operation.Target, rollout.Options) (*operation.Operation, error)

func createCommand(file clusterFile) command {
	return command{line: "create " + file.String(), size: 200, plan: func(ctx context.Context, env session.Env, _ operation.Target, _ rollout.Options) (*operation.Operation, error) {
		doc, err := file.document()
		if err != nil {
			return nil, err
		}
		op, _, err := create.PlanFile(ctx, env, doc, preflight.Options{})
		return op, err
	}}
}

func deleteCommand() command {
	return command{line: "delete", size: 30, plan: func(ctx context.Context, env session.Env, _ operation.Target, _ rollout.Options) (*operation.Operation, error) {
		return destroy.Delete(ctx, env, destroy.Options{IgnoreNotFound: true})
	}}
}

func applyCommand(file clusterFile) command {
	return command{line: "apply " + file.String(), size: 100, finishedByApply: true,
		plan: func(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
			doc, err := file.document()
			if err != nil {
				return nil, err
			}
			return apply.Plan(ctx, env, target, doc, pace)
		}}
}

func scaleCommand(pool string, count int) command {
	return command{line: fmt.Sprint("scale ", pool, " ", count), size: 150, finishedByApply: true,
		plan: func(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
			return scale.Plan(ctx, env, target, pool, count, pace)
		}}
}

func upgradeCommand(to reconcile.Upgrades) command {
	return command{line: fmt.Sprintf("upgrade %+v", to), size: 200, finishedByApply: true,
		plan: func(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
			return upgrade.Plan(ctx, env, target, to, pace)
		}}
}

func replaceCommand(name string) command {
	return command{line: "replace " + name, nodes: []string{name}, size: 150, plan: replace.Plan, finishedByApply: true}
}

func rebootCommand(names ...string) command {
	return command{line: strings.Join(append([]string{"reboot"}, names...), " "), nodes: names, size: 60, plan: reboot.Plan}
}

func repairCommand() command {
	return command{line: "repair", size: 60, plan: func(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
		// Every poll examines the whole cluster, and a fake node that comes back at all does so in less than a second.
		return repair.Plan(ctx, env, target, repair.Options{Options: pace, Wait: time.Second})
	}}
}

func restoreCommand() command {
	return command{line: "restore --snapshot latest --again", size: 100,
		plan: func(ctx context.Context, env session.Env, target operation.Target, _ rollout.Options) (*operation.Operation, error) {
			return restore.Plan(ctx, env, target, restore.Options{Snapshot: "latest", Again: true})
		}}
}

func rotateCommand(what string) command {
	plan := map[string]func(context.Context, session.Env, operation.Target, rotate.Options) (*operation.Operation, error){
		"ca": rotate.CA, "certs": rotate.Certificates, "ssh": rotate.SSHKeys, "credential": rotate.Credential, "encryption-key": rotate.EncryptionKey,
	}[what]
	return command{line: "rotate " + what + " --again", size: cmp.Or(map[string]int{"ca": 400}[what], 80),
		plan: func(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
			return plan(ctx, env, target, rotate.Options{Again: true, MaxUnavailable: pace.MaxUnavailable})
		}}
}

func stopCommand(shelve bool) command {
	return command{line: fmt.Sprint("stop --shelve=", shelve), size: 40,
		plan: func(ctx context.Context, env session.Env, target operation.Target, _ rollout.Options) (*operation.Operation, error) {
			return power.Stop(ctx, env, target, shelve)
		}}
}

func startCommand() command {
	return command{line: "start", size: 80, plan: func(ctx context.Context, env session.Env, target operation.Target, _ rollout.Options) (*operation.Operation, error) {
		return power.Start(ctx, env, target)
	}}
}

// randomCommand picks one that is valid for a cluster with that file and those nodes.
func randomCommand(random *rand.Rand, file clusterFile, nodes []string) command {
	_, newer := versions(file.swarm)
	kinds := []string{"apply", "apply", "scale", "scale", "upgrade", "replace", "replace", "reboot", "repair", "rotate"}
	rotations := []string{"certs", "ssh"}
	if !file.swarm {
		kinds, rotations = append(kinds, "restore"), append(rotations, "encryption-key")
	}
	if !file.swarm && file.addons {
		rotations = append(rotations, "credential")
	}
	switch pick(random, kinds...) {
	case "apply":
		return applyCommand(edited(random, file))
	case "scale":
		if random.IntN(2) == 0 {
			return scaleCommand(spec.ControlPlanePool, 4-file.controlPlane)
		}
		return scaleCommand("default", (file.workers+1+random.IntN(3))%4)
	case "upgrade":
		if pool := random.IntN(4); pool < 2 {
			other := map[string]string{"m1.medium": "m1.large", "m1.large": "m1.medium"}[file.flavors[pool]]
			return upgradeCommand(reconcile.Upgrades{Flavor: other, Pool: []string{spec.ControlPlanePool, "default"}[pool]})
		} else if file.version = newer; file.swarm {
			return applyCommand(file)
		}
		return upgradeCommand(reconcile.Upgrades{Version: newer})
	case "replace":
		return replaceCommand(pick(random, nodes...))
	case "reboot":
		return rebootCommand(pick(random, nil, []string{pick(random, nodes...)})...)
	case "repair":
		return repairCommand()
	case "rotate":
		return rotateCommand(pick(random, rotations...))
	}
	return restoreCommand()
}

// edited changes one key: one that needs a restart, a drain, a new node, or none of these.
func edited(random *rand.Rand, file clusterFile) clusterFile {
	switch random.IntN(5) {
	case 0, 1:
		file.extraSANs = append(slices.Clone(file.extraSANs), fmt.Sprintf("api%d.example.org", len(file.extraSANs)))
	case 2:
		file.ntp = []string{fmt.Sprintf("ntp%d.example.org", random.IntN(100))}
	case 3:
		file.workers = (file.workers + 1) % 4
	default:
		file.label += "a"
	}
	return file
}
