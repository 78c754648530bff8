package fakecluster

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/fakehost"
)

const (
	apiServer, controllerManager, kubeScheduler = "kube-apiserver", "kube-controller-manager", "kube-scheduler"

	kubeDir          = "/etc/kubernetes/"
	kubeletFlags     = "/var/lib/kubelet/kubeadm-flags.env"
	kubeletClient    = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	nodesPath        = "/api/v1/nodes/"
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	secretsKey       = "/registry/secrets/"
	ciphertext       = "k8s:enc:secretbox:v1:"
)

func components() []string { return []string{apiServer, controllerManager, kubeScheduler} }

func manifestOf(component string) string { return kubeDir + "manifests/" + component + ".yaml" }

// Kubernetes plays the kubelets, the static pods and the controllers. The objects are in etcd's data, so a restore takes them back.
type Kubernetes struct {
	// MaxDisrupted, if set, is a PodDisruptionBudget: it limits how many pods of the user's workload may be stopping at once.
	MaxDisrupted *int

	world *World
	// clients holds, by a CA's key, one certificate that stands for all that kubeadm or a kubelet would have from that CA.
	clients map[string]pki.Pair
	serial  int

	// VolumeTests counts the pods that kcl has started to test a volume. They fail while VolumesAreBroken is set.
	VolumeTests      int
	VolumesAreBroken bool
}

// kubeletSyncTime is how long after its start a kubelet replaces the static pods of another version's kubelet.
const kubeletSyncTime = 2 * time.Second

type kubelet struct {
	version string
	started time.Time
	// registered is set once it has found or made its Node, which it tries only after it starts.
	registered bool
	// It reads its CAs when it starts, and its certificate when it registers.
	serverCAs, certificate string
}

type staticPod struct {
	manifest, containerID, bootID string
	// uid is the version of the kubelet that started the pod. A kubelet of another version replaces the pod after kubeletSyncTime.
	uid     string
	readyAt time.Time
	// keys names the encryption keys that an API server has read. It writes with the first, where "" is no encryption.
	keys []string
	// etcdCAs is the bundle that an API server read when it started.
	etcdCAs string
}

// running returns nil unless the component is ready on the server.
func (s *Server) running(component string) *staticPod {
	if p := s.staticPods[component]; p != nil && p.bootID == s.BootID() && !time.Now().Before(p.readyAt) {
		return p
	}
	return nil
}

// apiServerRestarting reports whether the server's API server has been started and is not ready yet.
func (s *Server) apiServerRestarting() bool {
	p := s.staticPods[apiServer]
	return p != nil && p.bootID == s.BootID() && s.running(apiServer) == nil
}

// StaticPodsWillRestart reports whether the server's kubelet has yet to replace the static pods of another version's kubelet.
func (s *Server) StaticPodsWillRestart() bool {
	p := s.staticPods[apiServer]
	return p != nil && s.kubelet != nil && p.uid != s.kubelet.version
}

func (k *Kubernetes) serves(s *Server) bool {
	return s != nil && s.running(apiServer) != nil && dataVia(s) != nil
}

// APIAddresses lists the API servers in the server's hosts file.
func (s *Server) APIAddresses() (addresses []netip.Addr) {
	for line := range strings.Lines(s.Disk.Read("/etc/kcl/hosts")) {
		if address, found := strings.CutSuffix(line, " api.kcl.internal\n"); found {
			addresses = append(addresses, netip.MustParseAddr(address))
		}
	}
	return addresses
}

// apiFor returns the first API server in a server's hosts file that works, or nil.
func (k *Kubernetes) apiFor(s *Server) *Server {
	for _, address := range s.APIAddresses() {
		if other := k.world.at(address); k.serves(other) {
			return other
		}
	}
	return nil
}

func (k *Kubernetes) reachesAPI(s *Server, _ fakehost.Command) error {
	if k.apiFor(s) == nil {
		return errRefused
	}
	return nil
}

// stopStaticPod is the function stop of kcl-containers.sh.
func stopStaticPod(s *Server, c fakehost.Command) error {
	delete(s.staticPods, c.Args[0])
	c.Machine.Touch()
	return nil
}

func (k *Kubernetes) reconcile() {
	for _, s := range k.world.Servers {
		if s.kubelet != nil && s.Up() {
			k.runStaticPods(s)
		}
	}
	for _, s := range k.world.Servers {
		if s.kubelet != nil && !s.kubelet.registered && k.apiFor(s) != nil {
			k.register(s, dataVia(k.apiFor(s)))
		}
	}
	if s := k.world.Find(k.serves); s != nil {
		k.schedule(dataVia(s))
	}
}

func (k *Kubernetes) runStaticPods(s *Server) {
	for _, component := range components() {
		manifest, p := s.Disk.Read(manifestOf(component)), s.staticPods[component]
		if manifest == "" {
			delete(s.staticPods, component)
		} else if p == nil || p.manifest != manifest || p.bootID != s.BootID() || p.uid != s.kubelet.version && time.Since(s.kubelet.started) >= kubeletSyncTime {
			k.serial++
			p = &staticPod{manifest: manifest, uid: s.kubelet.version, containerID: fmt.Sprint("containerd://", k.serial), bootID: s.BootID(), readyAt: time.Now().Add(fakehost.StartTime)}
			if s.staticPods[component] = p; component == apiServer {
				p.keys, p.etcdCAs = encryptionKeys(s, manifest), s.Disk.Read(kubeDir+"pki/etcd/ca.crt")
			}
			s.After(fakehost.StartTime, func() {})
		}
	}
}

func encryptionKeys(s *Server, manifest string) (keys []string) {
	const file = kubeDir + "kcl-apiserver/encryption.yaml"
	var config struct {
		Resources []struct {
			Providers []struct {
				Secretbox struct{ Keys []struct{ Name string } }
			}
		}
	}
	if !strings.Contains(manifest, file) || yaml.Unmarshal([]byte(s.Disk.Read(file)), &config) != nil || config.Resources == nil {
		return []string{""}
	}
	for _, provider := range config.Resources[0].Providers {
		if provider.Secretbox.Keys == nil {
			keys = append(keys, "")
		}
		for _, key := range provider.Secretbox.Keys {
			keys = append(keys, key.Name)
		}
	}
	return keys
}

func (p *staticPod) canRead(stored string) bool {
	key, _, _ := strings.Cut(strings.TrimPrefix(stored, ciphertext), ":")
	return slices.Contains(p.keys, key)
}

// UnreadableSecret names a Secret that the server's API server serves and lacks the key for, if there is one.
func (k *Kubernetes) UnreadableSecret(s *Server) string {
	if !k.serves(s) {
		return ""
	}
	for key, stored := range dataVia(s).keys {
		if name, found := strings.CutPrefix(key, secretsKey); found && !s.running(apiServer).canRead(stored.value) {
			return name
		}
	}
	return ""
}

func (k *Kubernetes) register(s *Server, data *etcdData) {
	s.kubelet.registered = true
	if !s.Disk.Has(kubeletClient) {
		client := k.client(k.apiFor(s))
		s.Disk.Write(kubeletClient, 0o600, client.Cert+client.Key)
	}
	s.kubelet.certificate = s.Disk.Read(kubeletClient)
	if data.objects[nodesPath+s.Hostname] != nil {
		return
	}
	labels := object{"kubernetes.io/hostname": s.Hostname}
	if match := regexp.MustCompile(`name: node-labels\s+value: (\S+)`).FindStringSubmatch(s.Disk.Read(kubeletFlags)); match != nil {
		for label := range strings.SplitSeq(match[1], ",") {
			name, value, _ := strings.Cut(label, "=")
			labels[name] = value
		}
	}
	k.put(data, nodesPath+s.Hostname, object{
		"apiVersion": "v1", "kind": "Node", "metadata": object{"labels": labels}, "spec": object{"providerID": "openstack:///" + s.ID},
	})
}

// client returns a client certificate from the CA with which a control-plane server signs.
func (k *Kubernetes) client(signer *Server) pki.Pair {
	ca := signer.pair(kubeDir + "pki/ca")
	if _, issued := k.clients[ca.Key]; !issued {
		client, err := ca.Issue(pki.Request{Name: "client", Client: true})
		if k.clients[ca.Key] = client; err != nil {
			k.world.Unsupported("a CA that cannot sign: " + err.Error())
		}
	}
	return k.clients[ca.Key]
}

// put stores an object, which must not be changed afterwards.
func (k *Kubernetes) put(data *etcdData, path string, o object) {
	k.serial++
	metadata := object{"name": path[strings.LastIndex(path, "/")+1:], "resourceVersion": fmt.Sprint(k.serial), "uid": fmt.Sprint("uid-", k.serial)}
	if _, rest, namespaced := strings.Cut(path, "/namespaces/"); namespaced {
		metadata["namespace"], _, _ = strings.Cut(rest, "/")
	}
	if old := data.objects[path]; old != nil {
		metadata["uid"] = field[string](old, "metadata", "uid")
	}
	data.objects[path] = merged(o, object{"metadata": metadata})
}

func (k *Kubernetes) nodes() []Node {
	if k.world.Etcd.current == nil {
		return nil
	}
	return k.nodesIn(k.world.Etcd.current.data)
}

// nodesIn has no delay: a node stops being Ready as soon as its kubelet stops or cannot reach an API server.
func (k *Kubernetes) nodesIn(data *etcdData) (nodes []Node) {
	for _, path := range data.list(nodesPath) {
		o := data.objects[path]
		n := Node{Name: path[len(nodesPath):], Cordoned: field[bool](o, "spec", "unschedulable")}
		_, n.ControlPlane = field[object](o, "metadata", "labels")[controlPlaneRole]
		id := strings.TrimPrefix(field[string](o, "spec", "providerID"), "openstack:///")
		if n.Server = k.world.Find(func(s *Server) bool { return s.ID == id }); n.Server != nil && n.Server.kubelet != nil {
			n.Version, n.Ready = n.Server.kubelet.version, n.Server.Up() && k.apiFor(n.Server) != nil
		}
		n.Pods = data.pods.on(n.Name)
		nodes = append(nodes, n)
	}
	return nodes
}

// list returns the sorted paths of the objects that have the text in their path.
func (d *etcdData) list(text string) (paths []string) {
	for path := range maps.Keys(d.objects) {
		if strings.Contains(path, text) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// schedule lets the pods of kube-system tolerate the control plane's taint, and no others.
func (k *Kubernetes) schedule(data *etcdData) {
	nodes, replicas := k.nodesIn(data), map[string]int{}
	for _, path := range data.list("/deployments/") {
		replicas[path] = int(field[float64](data.objects[path], "spec", "replicas"))
	}
	candidates := func(owner string) (names []string) {
		for _, n := range nodes {
			tainted := len(field[[]any](data.objects[nodesPath+n.Name], "spec", "taints")) > 0
			if n.Ready && !n.Cordoned && (!tainted || strings.Contains(owner, "/kube-system/")) {
				names = append(names, n.Name)
			}
		}
		return names
	}
	data.pods.reconcile(replicas, candidates, func(node string) bool { return isLost(nodes, node) })
}

// service returns nil if nothing listens on the port.
func (k *Kubernetes) service(s *Server, port uint16) *service {
	healthy := func(*http.Request, []byte) (int, any) { return http.StatusOK, "ok" }
	if process := s.kubelet; port == kubeletPort && process != nil {
		return &service{s.pair("/var/lib/kubelet/pki/kubelet"), func() bool { return s.kubelet == process }, healthy}
	}
	component := map[uint16]string{apiPort: apiServer, controllersPort: controllerManager, schedulerPort: kubeScheduler}[port]
	process := s.running(component)
	if process == nil {
		return nil
	}
	served := &service{s.pair(kubeDir + "pki/apiserver"), func() bool { return s.running(component) == process }, healthy}
	if port == apiPort {
		served.handle = kubeAPI{k, s}.handle
	}
	return served
}

// pair reads a certificate and its key, by their path without the extension.
func (s *Server) pair(path string) pki.Pair {
	return pki.Pair{Cert: s.Disk.Read(path + ".crt"), Key: s.Disk.Read(path + ".key")}
}

// APICertificate is the one with which the server's Kubernetes or Docker API answers now.
func (s *Server) APICertificate() pki.Pair {
	if s.docker != nil {
		return s.docker.certificate
	}
	return s.pair(kubeDir + "pki/apiserver")
}
