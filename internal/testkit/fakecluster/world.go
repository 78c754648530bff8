// Package fakecluster plays everything behind the sandbox's APIs, in memory. Each server that Nova boots is a
// fakehost.Machine, and the software that kcl installs on it is a model: etcd, flannel, keepalived, Kubernetes and
// Docker Swarm. The models act on the files that kcl has put on each machine, and serve the real clients' protocols.
//
// One lock guards it all. The callbacks run with that lock held, and any other reader must take it.
package fakecluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/testkit/fakehost"
)

// The units that the models play.
const (
	EtcdUnit       = "etcd.service"
	FlannelUnit    = "flanneld.service"
	KeepalivedUnit = "kcl-keepalived.service"
	KubeletUnit    = "kubelet.service"
	ContainerdUnit = "containerd.service"
	DockerUnit     = "docker.service"
)

const (
	loginUser = "debian"
	binDir    = "/opt/kcl/bin/"
)

// Observer is told what happens in a World.
type Observer interface {
	// Changed is called after each change, once all that follows from it at once has happened.
	Changed()
	// Destroying is called just before a server's disk, its etcd member or its etcd data is lost.
	Destroying(s *Server, what Loss)
	// Unsupported is called for a command or a request that no model knows.
	Unsupported(what string)
}

// Loss is something that cannot be had back.
type Loss string

// The kinds of Loss.
const (
	LossOfDisk   Loss = "disk"
	LossOfMember Loss = "etcd member"
	LossOfData   Loss = "etcd data"
)

// Timing says how long things take in a World.
type Timing struct {
	// Boot is the time from power-on until a server answers, and PodStop the time that a pod takes to end.
	Boot, PodStop time.Duration
	// Latency delays each reply of a server.
	Latency time.Duration
}

// World is the servers of one cluster, and their network.
type World struct {
	sync.Mutex
	Observer
	Timing Timing
	// Servers is sorted by name, so that a seed picks the same one in each run.
	Servers    []*Server
	Network    *Network
	Etcd       *Etcd
	Kubernetes *Kubernetes
	Swarm      *Swarm
	// SafetySnapshot names the latest snapshot that kcl has taken before an operation, whether or not it still exists.
	SafetySnapshot string
	// Daemons holds, by unit, what starts a process that is real code and no model. It returns what stops that process.
	Daemons map[string]func(*Server) (stop func())

	snapshots *snapshots
	verified  map[login]bool
	programs  map[string]func(*Server, fakehost.Command) error
}

// Server is a machine, with the processes that run on it. A process is nil or empty while it does not run.
type Server struct {
	*fakehost.Machine
	ID      string
	Address netip.Addr
	// Broken keeps its Services from starting, also after a reboot.
	Broken bool
	// Pulled lists the images that crictl has pulled.
	Pulled []string

	etcd       *etcdProcess
	keepalived *keepalived
	kubelet    *kubelet
	staticPods map[string]*staticPod
	docker     *dockerd
	daemons    map[string]func()
}

// New returns a world with no servers.
func New(observer Observer) *World {
	w := &World{Observer: observer, verified: map[login]bool{}}
	// These are above zero so that kcl has to wait.
	w.Timing = Timing{Boot: 250 * time.Millisecond, PodStop: 40 * time.Millisecond}
	w.Network, w.Etcd, w.Kubernetes, w.Swarm = newNetwork(w), newEtcd(w), &Kubernetes{world: w, clients: map[string]pki.Pair{}}, &Swarm{world: w}
	w.snapshots = &snapshots{world: w, cipherKeys: map[string][]byte{}}
	w.programs = map[string]func(*Server, fakehost.Command) error{
		"kubeadm": kubeadm{w.Kubernetes}.run, "kcl-renew-certs": kubeadm{w.Kubernetes}.renewCertificates,
		"kubectl": w.Kubernetes.reachesAPI, "curl": w.Kubernetes.reachesAPI, "stop": stopStaticPod,
		"crictl": pullImage, "kcl-volume": removeVolume, "docker": w.Swarm.list, "ip": w.Network.showAddress,
		"kcl-snapshot": w.snapshots.take, "kcl-snapshot-send": w.snapshots.send, "kcl-snapshot-store": store, "kcl-restore": w.snapshots.restore,
	}
	// These succeed, and what they would print does not matter.
	for name := range strings.FieldsSeq("kcl-download kcl-prepare kcl-sshd check.sh mountpoint ctr ls awk") {
		w.programs[name] = func(*Server, fakehost.Command) error { return nil }
	}
	return w
}

// removeVolume plays kcl-volume, of whose work only a removal leaves a trace that kcl looks for.
func removeVolume(s *Server, c fakehost.Command) error {
	if c.Args[0] == "remove" {
		s.Disk.Remove("/etc/kcl/volumes/" + c.Args[1] + ".env")
		s.Disk.Remove("/etc/systemd/system/kcl-volume-" + c.Args[1] + ".service")
	}
	return nil
}

func pullImage(s *Server, c fakehost.Command) error {
	s.Pulled = append(s.Pulled, c.Args[1])
	return nil
}

// Find returns the server that match is true of, or nil.
func (w *World) Find(match func(*Server) bool) *Server {
	if i := slices.IndexFunc(w.Servers, match); i >= 0 {
		return w.Servers[i]
	}
	return nil
}

func (w *World) at(address netip.Addr) *Server {
	return w.Find(func(s *Server) bool { return s.Address == address })
}

// Settle lets the models react to a change until nothing more follows, and then tells the observer.
func (w *World) Settle() {
	for progress := true; progress; {
		progress = false
		for _, s := range w.Servers {
			progress = s.Systemd.Advance() || progress
		}
	}
	w.Kubernetes.reconcile()
	w.Swarm.reconcile()
	w.Network.reconcile()
	w.Changed()
}

// IsControlPlane reports whether the server was made for the control plane.
func (s *Server) IsControlPlane() bool { return s.Disk.Has("/etc/kcl/host-key.env") }

// Services lists the units without which the server runs no workload.
func (s *Server) Services() []string {
	if s.Disk.Has("/etc/kcl/docker.env") {
		return []string{DockerUnit}
	}
	return []string{ContainerdUnit, KubeletUnit}
}

// Up reports whether all of the Services run.
func (s *Server) Up() bool {
	return !slices.ContainsFunc(s.Services(), func(unit string) bool { return !s.Systemd.Active(unit) })
}

// Restarting reports whether the server is booting, or starting one of its Services.
func (s *Server) Restarting() bool {
	return s.Powered() && (s.BootID() == "" || slices.ContainsFunc(s.Services(), s.Systemd.Starting))
}

// Interrupted reports whether the server is booting, or restarting one of its Services or its API server.
func (s *Server) Interrupted() bool {
	return s.Restarting() || s.Powered() && s.apiServerRestarting()
}

// Node is a server as the orchestrator lists it.
type Node struct {
	Name string
	// Server is nil if it is gone.
	Server                        *Server
	ControlPlane, Ready, Cordoned bool
	// Pods counts the pods or tasks that a drain must move.
	Pods    int
	Version string
}

// Nodes lists the nodes of whichever orchestrator the cluster has.
func (w *World) Nodes() []Node { return append(w.Kubernetes.nodes(), w.Swarm.nodes()...) }

// software is the World as its machines see it.
type software struct{ *World }

func (w software) server(m *fakehost.Machine) *Server {
	return w.Find(func(s *Server) bool { return s.Machine == m })
}

func (w software) Changed(*fakehost.Machine) { w.Settle() }

func (w software) Dial(from *fakehost.Machine, address string) (net.Conn, error) {
	return w.Network.dialInside(w.server(from), address)
}

func (w software) Program(name string) fakehost.Program {
	if program := w.programs[name]; program != nil {
		return func(c fakehost.Command) error { return program(w.server(c.Machine), c) }
	}
	return nil
}

func (w software) StartService(m *fakehost.Machine, unit string) (ready bool, err error) {
	s := w.server(m)
	if s.Broken && slices.Contains(s.Services(), unit) {
		return false, errors.New("input/output error")
	}
	switch unit {
	case EtcdUnit:
		return w.Etcd.start(s)
	case FlannelUnit:
		return startFlannel(w.Etcd, s), nil
	case KeepalivedUnit:
		s.keepalived = newKeepalived(s)
	case KubeletUnit:
		s.kubelet = &kubelet{started: time.Now(), version: s.Disk.Read(binDir + "kubelet"), serverCAs: caData(s.Disk.Read(kubeDir + "kubelet.conf"))}
		if s.StaticPodsWillRestart() {
			s.After(kubeletSyncTime, func() {})
		}
	case DockerUnit:
		s.docker = newDockerd(s)
	}
	if start := w.Daemons[unit]; start != nil {
		s.daemons[unit] = start(s)
	}
	// A download installs binaries that hold nothing but their version.
	if component, found := strings.CutPrefix(strings.TrimSuffix(unit, ".service"), "kcl-download@"); found {
		env := "/etc/kcl/components/" + component + ".env"
		for binary := range strings.FieldsSeq(m.Disk.Variable(env, "KCL_PROGRAMS")) {
			m.Disk.Write(binDir+binary, 0o755, m.Disk.Variable(env, "KCL_VERSION"))
		}
	}
	return true, nil
}

func (w software) StopService(m *fakehost.Machine, unit string) {
	switch s := w.server(m); unit {
	case EtcdUnit:
		s.etcd = nil
	case KeepalivedUnit:
		s.keepalived = nil
	case KubeletUnit:
		s.kubelet = nil
	case DockerUnit:
		s.docker = nil
	default:
		if stop := s.daemons[unit]; stop != nil {
			delete(s.daemons, unit)
			stop()
		}
	}
}

// Driver returns the hypervisor for the sandbox's APIs.
func (w *World) Driver() compute.Driver { return hypervisor{w} }

type hypervisor struct{ world *World }

// change calls do with the server, if there is one with that ID.
func (h hypervisor) change(id string, do func(*Server)) bool {
	h.world.Lock()
	defer h.world.Unlock()
	s := h.world.Find(func(s *Server) bool { return s.ID == id })
	if s != nil {
		do(s)
		h.world.Settle()
	}
	return s != nil
}

func (h hypervisor) Connect(_ context.Context, topology compute.Topology) error {
	h.world.Lock()
	defer h.world.Unlock()
	h.world.Network.topology = topology
	h.world.Settle()
	return nil
}

func (h hypervisor) Start(_ context.Context, server compute.Server) error {
	if h.change(server.ID, (*Server).PowerOn) {
		return nil
	}
	w := h.world
	machine, err := fakehost.New(software{w}, loginUser, server.UserData)
	if err != nil {
		return fmt.Errorf("boot %s: %w", server.Name, err)
	}
	w.Lock()
	defer w.Unlock()
	machine.BootTime, machine.Latency = w.Timing.Boot, w.Timing.Latency
	port := w.Network.port(func(p compute.Port) bool { return p.ID == server.PortIDs[0] })
	w.Servers = append(w.Servers, &Server{Machine: machine, ID: server.ID, Address: port.Address, staticPods: map[string]*staticPod{}, daemons: map[string]func(){}})
	slices.SortStableFunc(w.Servers, func(a, b *Server) int { return strings.Compare(a.Hostname, b.Hostname) })
	machine.PowerOn()
	return nil
}

func (h hypervisor) Stop(_ context.Context, id string) error {
	h.change(id, (*Server).PowerOff)
	return nil
}

func (h hypervisor) Destroy(_ context.Context, id string) error {
	h.change(id, func(s *Server) {
		h.world.Destroying(s, LossOfDisk)
		s.PowerOff()
		h.world.Servers = slices.DeleteFunc(slices.Clone(h.world.Servers), func(other *Server) bool { return other == s })
	})
	return nil
}

func (h hypervisor) Running(id string) bool {
	h.world.Lock()
	defer h.world.Unlock()
	return h.world.Find(func(s *Server) bool { return s.ID == id && s.Powered() }) != nil
}

// Healthy makes the sandbox hand over its load balancers. They skip a member that is down by themselves.
func (hypervisor) Healthy(string) bool { return true }

func (hypervisor) SetPorts(context.Context, string, []string) error { return nil }

func (hypervisor) Console(string) ([]byte, error) { return nil, nil }
