package health

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
)

const mebibyte = 1 << 20

var errSilent = errors.New("no answer")

// sound observes a healthy Kubernetes cluster with that many control-plane nodes, and two workers.
func sound(controlPlane int) Observation {
	o := Observation{
		Name: "demo", ID: "abc", Orchestrator: "Kubernetes", Created: true, Tested: true, Etcd: &EtcdCluster{ID: "1", RecordedID: "1"},
		Workloads: &Workloads{KubeProxy: Workload{Everywhere: true}, Addons: &Workload{}},
	}
	for i := range controlPlane + 2 {
		name := "node-" + string(rune('0'+i))
		n := Node{
			Name: name, Server: "demo-" + name, ControlPlane: i < controlPlane, ServerStatus: "ACTIVE", Registered: true, Ready: true,
			UnregisteredFix: "Join it.", NotReadyFix: "See its log.",
		}
		if n.ControlPlane {
			n.Components = map[string]Probe{APIServer: {}, ControllerManager: {}, Scheduler: {}}
			o.Etcd.Members = append(o.Etcd.Members, EtcdMember{Node: name, Leader: i == 0, Bytes: 2 * mebibyte, Quota: 16 * mebibyte})
		} else {
			n.ReachesEtcd = &Probe{}
			o.Workloads.CoreDNS.ReadyOn = []string{n.Server}
		}
		o.Nodes, o.Leased = append(o.Nodes, n), append(o.Leased, name)
	}
	return o
}

// silence makes every question to the nodes go unanswered.
func silence(o *Observation) {
	o.APIErr, o.LeasesErr, o.Etcd = errSilent, errSilent, &EtcdCluster{Unreachable: errSilent}
	for i := range o.Nodes {
		n := &o.Nodes[i]
		for name := range n.Components {
			n.Components[name] = Probe{Unreachable: errSilent}
		}
		if n.ReachesEtcd != nil {
			n.ReachesEtcd.Unreachable = errSilent
		}
	}
}

func TestEachFaultHasOneCauseWithItsReasonAndFix(t *testing.T) {
	for name, c := range map[string]struct {
		controlPlane int
		fault        func(*Observation)
		causes, says string
	}{
		"no fault":          {1, func(*Observation) {}, "", ""},
		"a live migration":  {1, func(o *Observation) { o.Nodes[1].ServerStatus = "MIGRATING" }, "", ""},
		"no reported quota": {1, func(o *Observation) { o.Etcd.Members[0].Quota = 0 }, "", ""},
		"etcd out of space": {1, func(o *Observation) {
			o.Etcd.Members[0].NoSpace, o.Etcd.Members[0].Bytes = true, 16*mebibyte
			o.Nodes[0].Components[Scheduler], o.Nodes[1].Ready = Probe{Err: errSilent}, false
		}, "etcd-space", "(alarm NOSPACE): the database on node-0 takes 16.0 MiB of its quota of 16 MiB Run `kcl repair`"},
		"etcd nearly full": {3, func(o *Observation) { o.Etcd.Members[2].Bytes = 15 * mebibyte }, "etcd-space", "nearly full: the database on node-2"},
		"etcd nearly full, which explains nothing else": {1, func(o *Observation) {
			o.Etcd.Members[0].Bytes, o.Nodes[0].Components[Scheduler] = 15*mebibyte, Probe{Err: errSilent}
		}, "etcd-space kube-scheduler/node-0", ""},
		"one etcd member down": {3, func(o *Observation) {
			o.Etcd.Members[1], o.Nodes[1].Components[APIServer] = EtcdMember{Node: "node-1", Err: errSilent}, Probe{Err: errSilent}
		}, "etcd", "`kcl logs node-1 -u etcd`"},
		"no quorum": {1, func(o *Observation) {
			o.Etcd.Members[0], o.Etcd.QuorumErr, o.APIErr, o.LeasesErr = EtcdMember{Node: "node-0", Err: errSilent}, errSilent, errSilent, errSilent
			o.Nodes[0].Components[APIServer], o.Nodes[1].ReachesEtcd.Err = Probe{Err: errSilent}, errSilent
		}, "etcd", "has no quorum"},
		"another cluster's etcd": {1, func(o *Observation) { o.Etcd.ID = "2" }, "etcd", "cluster ID 2"},
		"no scheduler, and so no new CoreDNS pod": {1, func(o *Observation) {
			o.Nodes[0].Components[Scheduler], o.Workloads.CoreDNS = Probe{Err: errSilent}, Workload{}
		}, "kube-scheduler/node-0", "restores a missing static pod manifest"},
		"one scheduler of three, which does not explain CoreDNS": {3, func(o *Observation) {
			o.Nodes[2].Components[Scheduler], o.Workloads.CoreDNS = Probe{Err: errSilent}, Workload{}
		}, "kube-scheduler/node-2 coredns", ""},
		"no scheduler, and CoreDNS scaled to 0": {1, func(o *Observation) {
			o.Nodes[0].Components[Scheduler], o.Workloads.CoreDNS = Probe{Err: errSilent}, Workload{Defect: "scaled to 0"}
		}, "kube-scheduler/node-0 coredns", "scaled to 0 Run `kcl repair`"},
		"no API server": {1, func(o *Observation) {
			o.APIErr, o.Nodes[0].Components[APIServer], o.Nodes[0].Components[Scheduler] = errSilent, Probe{Err: errSilent}, Probe{Err: errSilent}
		}, "kube-apiserver/node-0", ""},
		"the API blocked from outside": {1, func(o *Observation) { o.APIErr = errSilent }, "api", "no answer"},
		"kube-proxy missing on a node": {1, func(o *Observation) {
			o.Workloads.KubeProxy = Workload{ReadyOn: []string{"demo-node-0", "demo-node-2"}}
		}, "kube-proxy", "no ready pod on node-1"},
		"an add-on that does not start": {1, func(o *Observation) { o.Workloads.Addons.Waiting = "cannot be pulled" }, "addons", "cannot be pulled"},
		"workers cut off from etcd": {1, func(o *Observation) {
			o.Nodes[1].ReachesEtcd.Err, o.Nodes[2].ReachesEtcd.Err = errSilent, errSilent
		}, "flannel-etcd", "node-1, node-2 cannot connect to etcd"},
		"a lost lease": {1, func(o *Observation) { o.Leased = o.Leased[:2] }, "flannel-leases", "no lease for node-2"},
		"a stopped worker that ran CoreDNS": {1, func(o *Observation) {
			o.Nodes[2].ServerStatus, o.Nodes[2].ReachesEtcd.Unreachable = "SHUTOFF", errSilent
			o.Workloads.KubeProxy = Workload{ReadyOn: []string{"demo-node-0", "demo-node-1"}}
		}, "server/node-2", "is stopped Run `kcl repair`, which starts it."},
		"every server off": {1, func(o *Observation) {
			silence(o)
			for i := range o.Nodes {
				o.Nodes[i].ServerStatus = "SHUTOFF"
			}
		}, "server/node-0 server/node-1 server/node-2", ""},
		"a Swarm manager that is none": {3, func(o *Observation) {
			o.Workloads, o.Nodes[1].Components, o.Nodes[1].Ready = nil, map[string]Probe{SwarmManager: {Err: errSilent}}, false
		}, "manager/node-1", "`kcl logs node-1 -u docker`"},
		"an interrupted scale": {1, func(o *Observation) {
			o.Unfinished, o.Tested = failure.New(failure.Failed, "unfinished").WithFix("Run it again."), false
			o.Nodes[2].Changing, o.Nodes[2].ServerStatus, o.Nodes[2].Registered, o.Nodes[2].Ready = true, "", false, false
		}, "operation", "Run it again."},
		"a running operation": {1, func(o *Observation) {
			o.Unfinished, o.Tested, o.Running = errors.New("unfinished"), false, &Run{Operation: "apply", Holder: "zoe@desk"}
		}, "", ""},
		"a node that a running operation restarts": {1, func(o *Observation) {
			o.Nodes[1].Ready, o.Running = false, &Run{Operation: "apply", Holder: "zoe@desk"}
		}, "ready/node-1", "Wait, and then check again: zoe@desk is running `kcl apply`."},
		"servers that were never tested": {1, func(o *Observation) { o.Tested = false }, "verified", "`kcl verify`"},
		"an unfinished create":           {1, func(o *Observation) { silence(o); o.Created = false }, "verified", "`kcl create` again"},
		"a deleted cluster":              {1, func(o *Observation) { silence(o); o.Gone = true }, "cloud", "`kcl delete demo --id abc`"},
	} {
		t.Run(name, func(t *testing.T) {
			o := sound(c.controlPlane)
			c.fault(&o)
			conditions := Evaluate(o)
			var names, said []string
			for _, cause := range conditions.Causes() {
				if names, said = append(names, cause.Name), append(said, cause.Reason, cause.Fix); cause.Reason == "" || cause.Fix == "" {
					t.Errorf("no reason or no fix in %+v", cause)
				}
			}
			if strings.Join(names, " ") != c.causes || conditions.Healthy() != (c.causes == "") || !strings.Contains(strings.Join(said, " "), c.says) {
				t.Errorf("want the causes %q and the text %q, got %q and %q", c.causes, c.says, names, said)
			}
		})
	}
}

func TestWhatCouldNotBeObservedIsNotHealthy(t *testing.T) {
	for want, blind := range map[string]func(*Observation){
		Cloud:                       func(o *Observation) { o.CloudErr, o.Nodes[0].ServerStatus = errSilent, ServerUnknown },
		Etcd:                        func(o *Observation) { o.Etcd = &EtcdCluster{Unreachable: errSilent} },
		FlannelLeases:               func(o *Observation) { o.LeasesErr = errSilent },
		FlannelEtcd:                 func(o *Observation) { o.Nodes[1].ReachesEtcd.Unreachable = errSilent },
		OnNode(Scheduler, "node-0"): func(o *Observation) { o.Nodes[0].Components[Scheduler] = Probe{Unreachable: errSilent} },
		CoreDNS:                     func(o *Observation) { o.Workloads.CoreDNS.Err = errSilent },
		KubeProxy:                   func(o *Observation) { o.Workloads.KubeProxy.Err = errSilent },
		Addons:                      func(o *Observation) { o.Workloads.Addons.Err = errSilent },
	} {
		o := sound(1)
		blind(&o)
		conditions := Evaluate(o)
		causes := conditions.Causes()
		if conditions.Healthy() || conditions.Failing() || !slices.EqualFunc(causes, []string{want}, func(c Condition, name string) bool { return c.Name == name }) {
			t.Errorf("%s: got the causes %+v", want, causes)
		}
	}
	if (Conditions{}).Healthy() {
		t.Error("no conditions at all count as healthy")
	}
}
