// Package addons is the registry of a cluster's add-ons. It renders their Kubernetes objects and
// configuration, and parses the user's own manifests. It makes no network calls.
package addons

import (
	"crypto/hmac"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

const (
	// Label names the add-on that an object belongs to.
	Label = "kcl/addon"
	// Checksum is a pod annotation that changes whenever the pod's template or the configuration that it reads does.
	Checksum = "kcl/checksum"
)

//go:embed manifests
var manifests embed.FS

// RemovePolicyRules is a script that removes from a node what the NetworkPolicy controller has left there.
//
//go:embed remove-policy-rules.sh
var RemovePolicyRules string

// Object is any object of Kubernetes.
type Object = unstructured.Unstructured

// Inputs holds the values from which one cluster's add-ons are rendered.
type Inputs struct {
	Cluster *spec.Cluster
	Config  Config
	// APIHost is a name that each node's hosts file has for the API server.
	APIHost string
	APIPort int
	// Salt is known only to those who may read the Secret. It keeps a pod's checksum from being used to guess the password.
	Salt string
	// CA is the cluster's CA certificate. Certificate is what the CA has signed for the add-on's CertificateRequest.
	CA          string
	Certificate pki.Pair
}

// Objects returns the add-on's objects, in the order in which to apply them.
func (a Addon) Objects(in Inputs) ([]*Object, error) {
	text, err := manifests.ReadFile("manifests/" + string(a) + ".yaml")
	if err != nil {
		return nil, err
	}
	objects, err := Parse(string(text))
	objects = withStorageClasses(objects, in)
	for i := 0; err == nil && i < len(objects); i++ {
		objects[i].SetLabels(labels.Merge(objects[i].GetLabels(), labels.Set{Label: string(a)}))
		err = a.fill(objects[i], in)
	}
	if err != nil {
		return nil, fmt.Errorf("render the objects of %s: %w", a, err)
	}
	return objects, nil
}

// Workloads returns the add-on's Deployments and DaemonSets. They are rendered without credentials, so they must not be applied.
func (a Addon) Workloads(cluster *spec.Cluster) ([]*Object, error) {
	objects, err := a.Objects(Inputs{Cluster: cluster})
	return slices.DeleteFunc(objects, func(o *Object) bool { return !IsWorkload(o) }), err
}

// Images lists the images that the add-on's pods pull.
func (a Addon) Images(cluster *spec.Cluster) (images []string) {
	workloads, _ := a.Workloads(cluster) // The manifests are embedded, and a test parses each.
	for _, o := range workloads {
		containers, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template", "spec", "containers")
		list, _ := containers.([]any)
		for _, item := range list {
			container, _ := item.(map[string]any)
			if image, _ := container["image"].(string); !slices.Contains(images, image) {
				images = append(images, image)
			}
		}
	}
	return images
}

// CertificateRequest describes the add-on's certificate, if it has one. It is for its Service, or for its calls to the agent.
func (a Addon) CertificateRequest() pki.Request {
	if a == ClusterAutoscaler {
		return pki.Request{Name: AutoscalerUser, Client: true, Lifetime: pki.CALifetime}
	}
	service := string(a) + ".kube-system.svc"
	return pki.Request{Name: service, Hosts: []string{service}, Lifetime: pki.CALifetime}
}

// IsCertificateSecret reports whether one of an add-on's objects holds Inputs.Certificate.
func IsCertificateSecret(o *Object) bool { return o.Object["type"] == string(corev1.SecretTypeTLS) }

// IsWorkload reports whether one of an add-on's objects runs pods.
func IsWorkload(o *Object) bool { return o.GetKind() == "DaemonSet" || o.GetKind() == "Deployment" }

func (a Addon) fill(o *Object, in Inputs) error {
	switch {
	case o.GetKind() == "ConfigMap":
		o.Object["data"] = map[string]any{confFile: in.Config.node}
	case IsCertificateSecret(o):
		files := map[string]string{corev1.TLSCertKey: in.Certificate.Cert, corev1.TLSPrivateKeyKey: in.Certificate.Key}
		if a == ClusterAutoscaler {
			maps.Copy(files, autoscalerFiles(in.CA))
		}
		o.Object["data"] = secret("", files).Object["data"]
	case o.GetKind() == "APIService":
		return unstructured.SetNestedField(o.Object, base64.StdEncoding.EncodeToString([]byte(in.CA)), "spec", "caBundle")
	case IsWorkload(o):
		return a.fillWorkload(o, in)
	}
	return nil
}

func (a Addon) fillWorkload(o *Object, in Inputs) error {
	workload, _ := o.Object["spec"].(map[string]any)
	if o.GetKind() == "Deployment" && workload["replicas"] == nil {
		// A second replica is a standby for the loss of a node.
		workload["replicas"] = int64(min(2, in.Cluster.ControlPlane.Count))
	}
	var pod corev1.PodTemplateSpec
	written, _ := workload["template"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(written, &pod, true); err != nil {
		return err
	}
	pod.Labels[Label] = string(a)
	reads := []string{in.Config.node}
	_, onControlPlane := pod.Spec.NodeSelector[spec.ControlPlaneRole]
	if onControlPlane || slices.Contains(pod.Spec.Tolerations, tolerate(spec.ControlPlaneRole)) {
		pod.Spec.Tolerations = withControlPlaneTaints(pod.Spec.Tolerations, in.Cluster)
	}
	if a == ClusterAutoscaler {
		// It reads its certificates only when it starts.
		reads = []string{in.CA, in.Certificate.Cert}
		pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, autoscalerArgs(in.Cluster)...)
	} else if onControlPlane {
		reads = in.Config.readBy(a)
		if len(in.Config.proxy) > 0 {
			// The first container is the one that calls the cloud.
			source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: proxySecret}}
			pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: source}}
		}
	}
	for i := range pod.Spec.Containers {
		a.fillContainer(&pod.Spec.Containers[i], in)
	}
	sum := hmac.New(sha256.New, []byte(in.Salt))
	err := json.NewEncoder(sum).Encode([]any{pod, reads})
	if err == nil {
		pod.Annotations = map[string]string{Checksum: fmt.Sprintf("%x", sum.Sum(nil))}
		workload["template"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
	}
	return err
}

// fillContainer completes the image's name, scales the resource requests, and sets the environment variables.
func (a Addon) fillContainer(c *corev1.Container, in Inputs) {
	c.Image = a.Entry().image(c.Image, in.Cluster)
	if nodes := a.Entry().nodesPerRequest; nodes > 0 {
		for name, quantity := range c.Resources.Requests {
			quantity.Mul(int64((in.Cluster.MaxSize() + nodes - 1) / nodes))
			c.Resources.Requests[name] = quantity
		}
	}
	// The reason for an exit is then in the pod's status, even if the log cannot be fetched.
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	proxyMode, _ := in.Cluster.KubeProxy["mode"].(string)
	values := map[string]string{
		"CLUSTER_ID": in.Config.id, "KUBERNETES_SERVICE_HOST": in.APIHost, "KUBERNETES_SERVICE_PORT": strconv.Itoa(in.APIPort),
		"SERVICE_CIDR": in.Cluster.Network.Services.Masked().String(), "NODE_PORTS": nodePorts(in.Cluster), "PROXY_MODE": proxyMode,
	}
	for i, variable := range c.Env {
		c.Env[i].Value = values[variable.Name]
	}
}

// nodePorts returns the NodePort range, as FIRST-LAST.
func nodePorts(cluster *spec.Cluster) string {
	ports, err := utilnet.ParsePortRange(cluster.API.ExtraArgs["service-node-port-range"])
	if err != nil || ports.Size < 2 {
		return "30000-32767"
	}
	return ports.String()
}

func tolerate(key string) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists}
}

// withControlPlaneTaints tolerates each taint by its key, because a pod that tolerated all taints would stay on a dead node.
func withControlPlaneTaints(tolerations []corev1.Toleration, cluster *spec.Cluster) []corev1.Toleration {
	for _, text := range append([]string{spec.ControlPlaneRole}, cluster.Pools()[0].Taints...) {
		if t := tolerate(spec.ParseTaint(text).Key); !slices.Contains(tolerations, t) {
			tolerations = append(tolerations, t)
		}
	}
	return tolerations
}
