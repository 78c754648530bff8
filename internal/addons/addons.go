// Package addons makes the Kubernetes objects of a cluster's add-ons: the cloud
// controller, Cinder CSI, Octavia's ingress controller, their configuration, and
// the user's own manifests. It talks to nothing.
package addons

import (
	"crypto/hmac"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	// Label names the add-on that an object belongs to.
	Label = "kcl/addon"
	// Checksum is an annotation of pods, which changes with them and with their configuration.
	Checksum = "kcl/checksum"
)

//go:embed manifests
var manifests embed.FS

// Object is any object of Kubernetes.
type Object = unstructured.Unstructured

// Addon is one of those that call the cloud.
type Addon string

// The add-ons, by the names of their manifests.
const (
	CloudController Addon = "cloud-controller"
	CinderCSI       Addon = "cinder-csi"
	Ingress         Addon = "octavia-ingress"
)

// Title names the add-on for people.
func (a Addon) Title() string {
	return map[Addon]string{CloudController: "Cloud controller", CinderCSI: "Cinder CSI", Ingress: "Octavia ingress"}[a]
}

// On lists the add-ons that are turned on.
func On(chosen state.Addons) []Addon {
	on := map[Addon]bool{CloudController: chosen.CloudController, CinderCSI: chosen.CinderCSI, Ingress: chosen.Ingress}
	return slices.DeleteFunc([]Addon{CloudController, CinderCSI, Ingress}, func(a Addon) bool { return !on[a] })
}

// Leaving lists the add-ons that were turned off, and may still have objects.
func Leaving(chosen state.Addons) []Addon {
	return slices.DeleteFunc([]Addon{CinderCSI, Ingress}, func(a Addon) bool { return *a.Removal(&chosen) != state.Removing })
}

// Removal is where the state keeps that of Cinder CSI or the ingress controller. The cloud controller is never removed.
func (a Addon) Removal(in *state.Addons) *state.Removal {
	return map[Addon]*state.Removal{CinderCSI: &in.CinderCSIRemoval, Ingress: &in.IngressRemoval}[a]
}

// Inputs is what differs between clusters.
type Inputs struct {
	Cluster *spec.Cluster
	Config  Config
	// APIHost is a name that each node's hosts file has for the API server.
	APIHost string
	APIPort int
	// Salt is known only to those who may read the Secret. It keeps a pod's
	// checksum from being a way to guess the password.
	Salt string
}

// Objects returns the add-on's objects, in the order in which to apply them.
func (a Addon) Objects(in Inputs) ([]*Object, error) {
	text, err := manifests.ReadFile("manifests/" + string(a) + ".yaml")
	if err != nil {
		return nil, err
	}
	objects, err := Parse(string(text))
	for i := 0; err == nil && i < len(objects); i++ {
		objects[i].SetLabels(map[string]string{Label: string(a)})
		err = a.fill(objects[i], in)
	}
	if err != nil {
		return nil, fmt.Errorf("make the objects of %s: %w", a, err)
	}
	return objects, nil
}

// Workloads returns the objects that run pods, for their kinds and names alone.
func (a Addon) Workloads(cluster *spec.Cluster) ([]*Object, error) {
	objects, err := a.Objects(Inputs{Cluster: cluster})
	return slices.DeleteFunc(objects, func(o *Object) bool { return !IsWorkload(o) }), err
}

// IsWorkload reports whether one of an add-on's objects runs pods.
func IsWorkload(o *Object) bool { return o.GetKind() == "DaemonSet" || o.GetKind() == "Deployment" }

func (a Addon) fill(o *Object, in Inputs) error {
	switch {
	case o.GetKind() == "ConfigMap":
		o.Object["data"] = map[string]any{confFile: in.Config.node}
	case o.GetKind() == "StorageClass" && in.Config.volumeZone != "":
		o.Object["parameters"] = map[string]any{"availability": in.Config.volumeZone}
	case IsWorkload(o):
		return a.fillWorkload(o, in)
	}
	return nil
}

func (a Addon) fillWorkload(o *Object, in Inputs) error {
	workload, _ := o.Object["spec"].(map[string]any)
	if o.GetKind() == "Deployment" && workload["replicas"] == nil {
		// A second one stands by for the loss of a node.
		workload["replicas"] = int64(min(2, in.Cluster.ControlPlane.Count))
	}
	var pod corev1.PodTemplateSpec
	written, _ := workload["template"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(written, &pod, true); err != nil {
		return err
	}
	pod.Labels[Label] = string(a)
	reads := []string{in.Config.node}
	if _, onControlPlane := pod.Spec.NodeSelector[spec.ControlPlaneRole]; onControlPlane {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, controlPlaneTolerations(in.Cluster)...)
		reads = in.Config.readBy(a)
		if len(in.Config.proxy) > 0 {
			// The first container is the one that calls the cloud.
			source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: proxySecret}}
			pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: source}}
		}
	}
	for i := range pod.Spec.Containers {
		fillContainer(&pod.Spec.Containers[i], in)
	}
	sum := hmac.New(sha256.New, []byte(in.Salt))
	err := json.NewEncoder(sum).Encode([]any{pod, reads})
	if err == nil {
		pod.Annotations = map[string]string{Checksum: fmt.Sprintf("%x", sum.Sum(nil))}
		workload["template"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
	}
	return err
}

// fillContainer gives the image its full name, and each variable its value.
func fillContainer(c *corev1.Container, in Inputs) {
	c.Image = image(c.Image, in.Cluster)
	// The reason for an exit is then in the pod's status, even if the log cannot be had.
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	values := map[string]string{"CLUSTER_ID": in.Config.id, "KUBERNETES_SERVICE_HOST": in.APIHost, "KUBERNETES_SERVICE_PORT": strconv.Itoa(in.APIPort)}
	for i, variable := range c.Env {
		c.Env[i].Value = values[variable.Name]
	}
}

// controlPlaneTolerations names each taint: a pod that tolerated all would stay on a dead node.
func controlPlaneTolerations(cluster *spec.Cluster) []corev1.Toleration {
	tolerations := []corev1.Toleration{{Key: spec.ControlPlaneRole, Operator: corev1.TolerationOpExists}}
	for _, text := range cluster.Nodes()[0].Taints {
		if t := (corev1.Toleration{Key: spec.ParseTaint(text).Key, Operator: corev1.TolerationOpExists}); !slices.Contains(tolerations, t) {
			tolerations = append(tolerations, t)
		}
	}
	return tolerations
}
