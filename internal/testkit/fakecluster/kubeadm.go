package fakecluster

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/fakehost"
)

const (
	kubeadmConfig = kubeDir + "kubeadm.yaml"
	systemCore    = "/api/v1/namespaces/kube-system/"
	systemApps    = "/apis/apps/v1/namespaces/kube-system/"
	clusterInfo   = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
	rbac          = "/apis/rbac.authorization.k8s.io/v1/"
)

// kubeadm leaves the files and the objects by which kcl knows that a phase has run.
type kubeadm struct{ cluster *Kubernetes }

type clusterConfig struct {
	Version                      string          `yaml:"kubernetesVersion"`
	APIServer                    componentConfig `yaml:"apiServer"`
	ControllerManager, Scheduler componentConfig
}

type componentConfig struct {
	SANs []string                       `yaml:"certSANs"`
	Args []struct{ Name, Value string } `yaml:"extraArgs"`
}

func readClusterConfig(s *Server) (config clusterConfig, err error) {
	for document := range strings.SplitSeq(s.Disk.Read(kubeadmConfig), "\n---\n") {
		if strings.Contains(document, "kind: ClusterConfiguration") {
			return config, yaml.Unmarshal([]byte(document), &config)
		}
	}
	return config, errors.New("there is no ClusterConfiguration")
}

func (k kubeadm) run(s *Server, c fakehost.Command) error {
	command := c.Args[0]
	if command == "init" {
		command = c.Args[2]
	}
	switch command {
	case "preflight", "config":
		return nil
	case "certs":
		return k.issueCertificates(s)
	case "kubeconfig":
		for name := range strings.FieldsSeq("admin super-admin kubelet controller-manager scheduler") {
			s.Disk.Write(kubeDir+name+".conf", 0o600, caDataLine(s.Disk.Read(kubeDir+"pki/ca.crt"))+"    client-certificate-data: "+base64.StdEncoding.EncodeToString([]byte(k.cluster.client(s).Cert))+"\n")
		}
		return nil
	case "control-plane":
		return writeManifests(s)
	case "kubelet-start":
		startKubelet(s, kubeadmConfig)
		return nil
	case "kubelet-finalize":
		s.Disk.Write(kubeDir+"kubelet.conf", 0o600, caDataLine(caData(s.Disk.Read(kubeDir+"kubelet.conf")))+"    client-certificate: "+kubeletClient+"\n")
		return nil
	}
	api := k.cluster.apiFor(s)
	if api == nil {
		return errRefused
	}
	s.Touch()
	return k.runWithAPI(s, dataVia(api), command, c.Args)
}

func (k kubeadm) runWithAPI(s *Server, data *etcdData, command string, args []string) error {
	create := func(paths ...string) {
		for _, path := range paths {
			k.cluster.put(data, path, object{})
		}
	}
	switch command {
	case "upgrade":
	case "join":
		if data.list("/secrets/bootstrap-token-") == nil {
			return errors.New("there is no bootstrap token")
		}
		// kubeadm prefers the CA in cluster-info to the one that it was given.
		bundle := caData(field[string](data.objects[clusterInfo], "data", "kubeconfig"))
		s.Disk.Write(kubeDir+"pki/ca.crt", 0o644, bundle)
		s.Disk.Write(kubeDir+"kubelet.conf", 0o600, caDataLine(bundle)+"    client-certificate: "+kubeletClient+"\n")
		startKubelet(s, args[len(args)-1])
	case "upload-config":
		create(systemCore+"configmaps/kubeadm-config", rbac+"namespaces/kube-system/rolebindings/kubeadm:kubelet-config", "/api/v1/namespaces/default/serviceaccounts/default")
	case "bootstrap-token":
		k.cluster.put(data, clusterInfo, object{"data": object{"kubeconfig": caDataLine(s.Disk.Read(kubeDir + "pki/ca.crt"))}})
		create(rbac+"clusterrolebindings/kubeadm:kubelet-bootstrap", rbac+"namespaces/kube-public/rolebindings/kubeadm:bootstrap-signer-clusterinfo")
	case "mark-control-plane":
		k.cluster.put(data, nodesPath+s.Hostname, merged(data.objects[nodesPath+s.Hostname], object{
			"metadata": object{"labels": object{controlPlaneRole: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""}},
			"spec":     object{"taints": []any{object{"key": controlPlaneRole, "effect": "NoSchedule"}}},
		}))
	case "addon":
		if slices.Contains(args, "coredns") {
			create(systemCore+"configmaps/coredns", systemCore+"services/kube-dns")
			k.cluster.put(data, systemApps+"deployments/coredns", workload("kube-dns", 2))
		} else {
			create(systemCore+"configmaps/kube-proxy", rbac+"namespaces/kube-system/rolebindings/kube-proxy")
			k.cluster.put(data, systemApps+"daemonsets/kube-proxy", workload("kube-proxy", 0))
		}
	default:
		k.cluster.world.Unsupported("kubeadm " + strings.Join(args, " "))
	}
	return nil
}

func workload(app string, replicas float64) object {
	labels := object{"k8s-app": app}
	return object{"spec": object{
		"replicas": replicas, "selector": object{"matchLabels": labels},
		"template": object{"metadata": object{"labels": labels}, "spec": object{"containers": []any{object{"name": app, "image": app}}}},
	}}
}

// issueCertificates keeps a serving certificate that exists, as kubeadm does.
func (k kubeadm) issueCertificates(s *Server) error {
	config, err := readClusterConfig(s)
	ca := s.pair(kubeDir + "pki/ca")
	s.Disk.Write(kubeDir+"pki/apiserver-kubelet-client.crt", 0o644, k.cluster.client(s).Cert)
	s.Disk.Write(kubeDir+"pki/front-proxy-client.crt", 0o644, k.cluster.client(s).Cert)
	if err != nil || s.Disk.Has(kubeDir+"pki/apiserver.crt") {
		return err
	}
	serving, err := ca.Issue(pki.Request{Name: apiServer, Hosts: append(config.APIServer.SANs, s.Address.String(), "api.kcl.internal")})
	s.Disk.Write(kubeDir+"pki/apiserver.crt", 0o644, serving.Cert)
	s.Disk.Write(kubeDir+"pki/apiserver.key", 0o600, serving.Key)
	return err
}

// renewCertificates is `kcl-renew-certs now ROUND`.
func (k kubeadm) renewCertificates(s *Server, c fakehost.Command) error {
	s.Disk.Remove(kubeDir + "pki/apiserver.crt")
	clear(s.staticPods)
	s.Disk.Write("/var/lib/kcl/certs-round", 0o644, c.Args[1]+"\n")
	err := k.issueCertificates(s)
	s.Disk.Write(kubeDir+"pki/apiserver.crt", 0o644, s.Disk.Read(kubeDir+"pki/apiserver.crt")+s.Disk.Read(kubeDir+"pki/ca-cross.crt"))
	return err
}

func writeManifests(s *Server) error {
	config, err := readClusterConfig(s)
	for component, settings := range map[string]componentConfig{apiServer: config.APIServer, controllerManager: config.ControllerManager, kubeScheduler: config.Scheduler} {
		manifest, _ := json.Marshal(object{"spec": object{"containers": []object{{ // It holds only text.
			"name": component, "image": "registry.k8s.io/" + component + ":" + config.Version, "command": []string{component, fmt.Sprint(settings.Args)},
		}}}})
		s.Disk.Write(manifestOf(component), 0o600, string(manifest))
	}
	return err
}

// startKubelet keeps kubeadm's whole config in the flags file, where the kubelet finds its labels.
func startKubelet(s *Server, config string) {
	s.Disk.Write("/var/lib/kubelet/config.yaml", 0o600, "")
	s.Disk.Write(kubeletFlags, 0o600, s.Disk.Read(config))
	s.Systemd.Stop(KubeletUnit)
	s.Systemd.Start(KubeletUnit)
}
