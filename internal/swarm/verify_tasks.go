package swarm

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/swarm/dockerd"
)

const (
	// A service with no network of its own runs on docker0, which is flannel's.
	flannelService = "kcl-verify-flannel"
	overlayService = "kcl-verify"
	verifyNetwork  = "kcl-verify"
	// verifyLabel is on the test resources, which kcl may remove.
	verifyLabel = "kcl.verify"
	pullTimeout = 10 * time.Minute
)

// task is one container of a service.
type task struct {
	ID, NodeID, DesiredState string
	Status                   struct {
		State, Err      string
		ContainerStatus struct{ ContainerID string }
	}
}

func (t task) container() string { return t.Status.ContainerStatus.ContainerID }

// name returns the container's name, which resolves on its overlay network.
func (t task) name(service string) string { return service + "." + t.NodeID + "." + t.ID }

// testTasks are the two test tasks on one node.
type testTasks struct {
	machine              Machine
	onFlannel, onOverlay task
}

type service struct {
	ID   string
	Spec struct {
		Name   string
		Labels map[string]string
	}
}

// listTestResources lists the services, networks or containers of the verify phase.
func listTestResources[T any](ctx context.Context, api *API, path string) (found []T, err error) {
	err = api.get(ctx, path+filter("label", verifyLabel), &found)
	return found, err
}

func (v verifier) image() string {
	return dockerd.MirroredImage(v.Cluster.Components.Verify.Image, v.Cluster.Mirrors.Registry)
}

// finder returns a function that asks where the test tasks are now, since Swarm may replace one at any time.
func (v verifier) finder(step *engine.Step) func(context.Context) ([]testTasks, engine.Verdict, error) {
	connectManager := v.connectManager(step)
	var nodeIDs []func() string
	for _, ready := range v.Ready {
		nodeIDs = append(nodeIDs, engine.Input(step, ready))
	}
	return func(ctx context.Context) ([]testTasks, engine.Verdict, error) {
		manager, err := connectManager()
		if err != nil {
			return nil, engine.Verdict{}, err
		}
		return v.findTasks(ctx, manager, nodeIDs)
	}
}

func (v verifier) tasks() *engine.Step {
	step := v.step("containers", "Test containers", nil)
	step.Timeout = pullTimeout
	step.Fix = "See `kcl ssh " + v.Machines[0].Name + " -- sudo docker service ps --no-trunc " + overlayService + "`. components.verify.image sets the image."
	connectManager, find := v.connectManager(step), v.finder(step)
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		if v.verification.Passed() {
			return engine.Done("not needed"), nil
		}
		manager, err := connectManager()
		if err != nil {
			return engine.Verdict{}, err
		}
		return engine.Sequence(
			func(ctx context.Context) (engine.Verdict, error) { return v.network(ctx, manager) },
			func(ctx context.Context) (engine.Verdict, error) { return v.service(ctx, manager, flannelService) },
			func(ctx context.Context) (engine.Verdict, error) { return v.service(ctx, manager, overlayService) },
			func(ctx context.Context) (engine.Verdict, error) {
				_, verdict, err := find(ctx)
				return verdict, err
			},
		)(ctx)
	}
	return step
}

func (v verifier) network(ctx context.Context, manager *API) (engine.Verdict, error) {
	if found, err := listTestResources[struct{}](ctx, manager, "/networks"); err != nil || len(found) > 0 {
		return engine.Done(""), err
	}
	return engine.Change("create a test overlay", func(ctx context.Context) error {
		mtu, err := v.Machines[0].nicMTU(ctx)
		if err != nil {
			return err
		}
		return manager.post(ctx, "/networks/create", object{
			"Name": verifyNetwork, "Driver": "overlay", "CheckDuplicate": true, "Labels": object{verifyLabel: ""}, "Options": object{mtuOption: mtu},
		})
	}), nil
}

// service checks that a test service exists. Its label names its image, so that a service with another image is re-created.
func (v verifier) service(ctx context.Context, manager *API, name string) (engine.Verdict, error) {
	services, err := listTestResources[service](ctx, manager, "/services")
	i := slices.IndexFunc(services, func(s service) bool { return s.Spec.Name == name })
	switch {
	case err != nil:
		return engine.Verdict{}, err
	case i >= 0 && services[i].Spec.Labels[verifyLabel] == v.image():
		return engine.Done(""), nil
	case i >= 0:
		return engine.Change("remove "+name+", which has another image", func(ctx context.Context) error {
			return manager.remove(ctx, "/services/"+services[i].ID)
		}), nil
	}
	labels := object{verifyLabel: v.image()}
	template := object{"ContainerSpec": object{"Image": v.image(), "Command": verifyCommand("serve"), "StopSignal": "SIGKILL", "Labels": labels}}
	if name == overlayService {
		template["Networks"] = []object{{"Target": verifyNetwork}}
	}
	return engine.Change("run the service "+name+" on each node", func(ctx context.Context) error {
		host, _, _ := strings.Cut(v.image(), "/")
		return manager.post(ctx, "/services/create", withLogin{login: v.Logins[host], body: object{
			"Name": name, "Labels": labels, "TaskTemplate": template, "Mode": object{"Global": object{}}, "EndpointSpec": object{"Mode": "dnsrr"},
		}})
	}), nil
}

// findTasks leaves out the nodes that a person has drained or paused, which get no task.
func (v verifier) findTasks(ctx context.Context, manager *API, nodeIDs []func() string) (found []testTasks, _ engine.Verdict, _ error) {
	var onFlannel, onOverlay []task
	nodes, err := manager.Nodes(ctx)
	if err = cmp.Or(err, manager.get(ctx, "/tasks"+filter("service", flannelService), &onFlannel), manager.get(ctx, "/tasks"+filter("service", overlayService), &onOverlay)); err != nil {
		return nil, engine.Verdict{}, err
	}
	for i, m := range v.Machines {
		if n := nodes[m.Server]; n.Unschedulable && !n.Cordoned {
			continue
		}
		first, firstReason := runningOn(onFlannel, nodeIDs[i]())
		second, secondReason := runningOn(onOverlay, nodeIDs[i]())
		if reason := cmp.Or(firstReason, secondReason); reason != "" {
			return nil, engine.Wait("a test container on %s (%s)", m.Server, reason), nil
		}
		found = append(found, testTasks{machine: m, onFlannel: first, onOverlay: second})
	}
	if len(found) == 0 {
		return nil, engine.Verdict{}, failure.Refuse("Run `kcl uncordon "+v.Machines[0].Name+"`, and then the same command again.", "every node is drained, so no test container can run")
	}
	if len(found) < len(v.Machines) {
		return found, engine.Done(fmt.Sprintf("on %d of %d nodes; the others are drained, and are not tested", len(found), len(v.Machines))), nil
	}
	return found, engine.Done(fmt.Sprintf("on %d nodes", len(found))), nil
}

// runningOn returns a node's running task, or else the reason why there is none. It prefers an earlier task's error as the reason.
func runningOn(tasks []task, nodeID string) (_ task, reason string) {
	state, cause := "none is assigned; the node may be drained", ""
	for _, t := range tasks {
		switch {
		case t.NodeID != nodeID:
		case t.DesiredState == "running" && t.Status.State == "running":
			return t, ""
		case t.Status.Err != "":
			cause = t.Status.Err
		default:
			state = "it is " + t.Status.State
		}
	}
	if cause != "" {
		return task{}, cause
	}
	return task{}, state
}

func (t testTasks) flannelAddress(ctx context.Context) (string, error) {
	var container struct {
		NetworkSettings struct {
			Networks map[string]struct{ IPAddress string }
		}
	}
	err := t.machine.call(ctx, http.MethodGet, "/containers/"+t.onFlannel.container()+"/json", nil, &container)
	return container.NetworkSettings.Networks["bridge"].IPAddress, err
}

// cleanUp records the result first, so that the next run finishes an interrupted clean-up without testing again.
func (v verifier) cleanUp() *engine.Step {
	step := v.step("clean-up", "Remove the test containers", nil)
	connectManager := v.connectManager(step)
	removal := func(kind string) engine.Check {
		return func(ctx context.Context) (engine.Verdict, error) {
			manager, err := connectManager()
			if err != nil {
				return engine.Verdict{}, err
			}
			path := "/" + kind + "s"
			left, err := listTestResources[struct{ ID string }](ctx, manager, path)
			if err != nil || len(left) == 0 {
				return engine.Done(""), err
			}
			return engine.Change("remove the test "+kind+" "+left[0].ID, func(ctx context.Context) error { return manager.remove(ctx, path+"/"+left[0].ID) }), nil
		}
	}
	checks := []engine.Check{v.record, engine.Once(removal("service"))}
	for _, m := range v.Machines {
		checks = append(checks, engine.Once(m.hasNoTestContainer))
	}
	step.Check = engine.Sequence(append(checks, removal("network"))...)
	return step
}

func (v verifier) record(context.Context) (engine.Verdict, error) {
	if v.verification == nil || v.verification.Passed() {
		return engine.Done(""), nil
	}
	return engine.Change("record that the cluster passed", func(context.Context) error { return v.verification.MarkPassed() }), nil
}

func (m Machine) hasNoTestContainer(ctx context.Context) (engine.Verdict, error) {
	var left []struct{}
	if err := m.call(ctx, http.MethodGet, "/containers/json"+filter("label", verifyLabel)+"&all=true", nil, &left); err != nil || len(left) == 0 {
		return engine.Done(""), err
	}
	return engine.Wait("the test containers on %s to be removed", m.Server), nil
}
