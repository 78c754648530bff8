package fakecluster

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// object is a JSON object.
type object = map[string]any

// field returns the zero value if the object has no such field.
func field[T any](o object, names ...string) T {
	for _, name := range names[:len(names)-1] {
		o, _ = o[name].(object)
	}
	value, _ := o[names[len(names)-1]].(T)
	return value
}

// merged applies a JSON merge patch to a copy.
func merged(o, patch object) object {
	result := make(object, len(o)+len(patch))
	maps.Copy(result, o)
	for name, value := range patch {
		if inner, isObject := value.(object); isObject {
			result[name] = merged(field[object](o, name), inner)
		} else if result[name] = value; value == nil {
			delete(result, name)
		}
	}
	return result
}

// kindsIn lists the kinds of an API group. Those that are not namespaced start with a slash.
func kindsIn(groupVersion string) []string {
	group, _, _ := strings.Cut(strings.ReplaceAll(groupVersion, ".", "/"), "/")
	switch group {
	case "v1":
		return []string{"/Node", "/Namespace", "/PersistentVolume", "PersistentVolumeClaim", "Pod", "Secret", "ConfigMap", "Service", "ServiceAccount", "Event"}
	case "apps":
		return []string{"Deployment", "DaemonSet"}
	case "rbac":
		return []string{"/ClusterRole", "/ClusterRoleBinding", "Role", "RoleBinding"}
	case "coordination":
		return []string{"Lease"}
	case "policy":
		return []string{"PodDisruptionBudget"}
	case "networking":
		return []string{"NetworkPolicy", "Ingress"}
	case "storage":
		return []string{"/VolumeAttachment", "/StorageClass", "/CSIDriver"}
	case "apiregistration":
		return []string{"/APIService"}
	}
	return nil
}

func resourceOf(kind string) string {
	name := strings.ToLower(strings.TrimPrefix(kind, "/"))
	if strings.HasSuffix(name, "s") {
		return name + "es"
	} else if singular, found := strings.CutSuffix(name, "y"); found {
		return singular + "ies"
	}
	return name + "s"
}

// kubeAPI is the API server on one server. It stores any object as it is given, and adds the status when it is read.
type kubeAPI struct {
	cluster *Kubernetes
	server  *Server
}

// kubeRequest is a request for an object or, with no name, for a collection.
type kubeRequest struct {
	http                                          *http.Request
	data                                          *etcdData
	groupVersion, namespace, kind, resource, name string
	// key is the path without any subresource.
	key string
}

func failed(code int, reason metav1.StatusReason, message string) (int, any) {
	return code, object{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}
}

func succeeded() (int, any) {
	return http.StatusOK, object{"apiVersion": "v1", "kind": "Status", "status": "Success"}
}

func (a kubeAPI) handle(request *http.Request, body []byte) (int, any) {
	r := kubeRequest{http: request, data: dataVia(a.server), key: strings.TrimSuffix(request.URL.Path, "/eviction")}
	parts := strings.Split(r.key, "/")[1:]
	switch {
	case r.data == nil:
		return failed(http.StatusInternalServerError, metav1.StatusReasonInternalError, "etcdserver: request timed out")
	case strings.HasSuffix(r.key, "/proxy/pods"):
		return a.cluster.podsOfKubelet(parts[3])
	case parts[0] == "api":
		r.groupVersion, parts = parts[1], parts[2:]
	case parts[0] == "apis":
		r.groupVersion, parts = parts[1]+"/"+parts[2], parts[3:]
	default:
		return http.StatusOK, "ok"
	}
	if len(parts) == 0 {
		return http.StatusOK, discovery(r.groupVersion)
	} else if len(parts) > 2 && parts[0] == "namespaces" {
		r.namespace, parts = parts[1], parts[2:]
	}
	r.resource, r.name = parts[0], append(parts, "")[1]
	kinds := kindsIn(r.groupVersion)
	i := slices.IndexFunc(kinds, func(kind string) bool { return resourceOf(kind) == r.resource })
	if i < 0 {
		a.cluster.world.Unsupported(r.http.Method + " " + r.http.URL.Path)
		return failed(http.StatusNotFound, metav1.StatusReasonNotFound, "no such resource")
	}
	if r.kind = strings.TrimPrefix(kinds[i], "/"); r.http.Method == http.MethodGet {
		return a.read(r)
	}
	return a.write(r, body)
}

// podsOfKubelet lists only the static pods.
func (k *Kubernetes) podsOfKubelet(node string) (int, any) {
	s := k.world.Find(func(s *Server) bool { return s.Hostname == node && s.kubelet != nil })
	if s == nil {
		return failed(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "connection refused")
	}
	var items []object
	for component := range s.staticPods {
		items = append(items, object{"metadata": object{"name": component + "-" + node, "namespace": metav1.NamespaceSystem, "uid": s.kubelet.version}})
	}
	return http.StatusOK, object{"items": items}
}

func discovery(groupVersion string) object {
	resources := []object{}
	for _, kind := range kindsIn(groupVersion) {
		resources = append(resources, object{"name": resourceOf(kind), "kind": strings.TrimPrefix(kind, "/"), "namespaced": kind[0] != '/'})
	}
	return object{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": groupVersion, "resources": resources}
}

func (r kubeRequest) typed(o object) object {
	o = maps.Clone(o)
	o["apiVersion"], o["kind"] = r.groupVersion, r.kind
	return o
}

func (a kubeAPI) read(r kubeRequest) (int, any) {
	a.cluster.schedule(r.data)
	nodes, items := a.cluster.nodesIn(r.data), []object{}
	if r.resource == "pods" {
		items = append(items, selectPods(r, nodes)...)
	}
	for _, key := range r.data.list(path.Join("/", r.namespace, r.resource) + "/" + r.name) {
		if r.name == "" && r.selects(r.data.objects[key]) || key == r.key {
			items = append(items, r.typed(withStatus(r, key, nodes)))
		}
	}
	switch stored, isSecret := r.data.keys[r.secretKey()]; {
	case r.name == "":
		return http.StatusOK, object{"apiVersion": r.groupVersion, "kind": r.kind + "List", "items": items}
	case len(items) == 0:
		return failed(http.StatusNotFound, metav1.StatusReasonNotFound, r.name+" not found")
	case isSecret && !a.server.running(apiServer).canRead(stored.value):
		return failed(http.StatusInternalServerError, metav1.StatusReasonInternalError, "no matching key was found for the provided Secretbox transformer")
	}
	return http.StatusOK, items[0]
}

// selects applies the request's label selector, and its selection of pods by their node.
func (r kubeRequest) selects(o object) bool {
	if node, byNode := strings.CutPrefix(r.http.URL.Query().Get("fieldSelector"), "spec.nodeName="); byNode && node != field[string](o, "spec", "nodeName") {
		return false
	}
	has := labels.Set{}
	for name, value := range field[object](o, "metadata", "labels") {
		has[name], _ = value.(string)
	}
	selector, err := labels.Parse(r.http.URL.Query().Get("labelSelector"))
	return err == nil && selector.Matches(has)
}

// secretKey is where etcd holds the object. It is empty for any other kind than a Secret.
func (r kubeRequest) secretKey() string {
	if r.resource != "secrets" {
		return ""
	}
	return secretsKey + r.namespace + "/" + r.name
}

func (a kubeAPI) write(r kubeRequest, body []byte) (int, any) {
	// The only pod that kcl creates by itself is that of the volume test. It is stored like any object, and ends at once.
	if r.resource == "pods" && r.name != "" && r.data.objects[r.key] == nil {
		if r.http.Method == http.MethodPost && a.cluster.protects(r.data, r.name) {
			return failed(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, "Cannot evict pod as it would violate the pod's disruption budget.")
		}
		if !strings.Contains(string(body), `"dryRun"`) {
			r.data.pods.stop(a.cluster.world.Timing.PodStop, func(p pod) bool { return p.name == r.name })
		}
		return succeeded()
	}
	o, err := decode(r, body)
	if r.http.Method == http.MethodPost {
		// A pod that a test places on a node keeps running.
		if r.resource == "pods" && err == nil && field[string](o, "spec", "nodeName") == "" {
			a.cluster.VolumeTests++
			o["status"] = object{"phase": map[bool]string{false: "Succeeded", true: "Failed"}[a.cluster.VolumesAreBroken]}
		}
		r.name = field[string](o, "metadata", "name")
		r.key += "/" + r.name
	}
	old, version := r.data.objects[r.key], field[string](o, "metadata", "resourceVersion")
	switch applies := strings.Contains(r.http.Header.Get("Content-Type"), "apply"); {
	case err != nil:
		return failed(http.StatusBadRequest, metav1.StatusReasonBadRequest, err.Error())
	case r.http.Method == http.MethodPost && old != nil:
		return failed(http.StatusConflict, metav1.StatusReasonAlreadyExists, r.name+" already exists")
	case r.http.Method != http.MethodPost && old == nil && !applies:
		return failed(http.StatusNotFound, metav1.StatusReasonNotFound, r.name+" not found")
	case version != "" && version != field[string](old, "metadata", "resourceVersion"):
		return failed(http.StatusConflict, metav1.StatusReasonConflict, r.name+" has been modified")
	case r.http.Method == http.MethodDelete:
		delete(r.data.objects, r.key)
		delete(r.data.keys, r.secretKey())
		return succeeded()
	case r.http.Method == http.MethodPatch && !applies:
		o = merged(old, o)
	}
	if a.cluster.put(r.data, r.key, o); r.secretKey() != "" {
		a.storeSecret(r.data, r.secretKey())
	}
	return http.StatusOK, r.typed(r.data.objects[r.key])
}

// protects reports whether the PodDisruptionBudget of the user's workload forbids a pod's eviction.
func (k *Kubernetes) protects(data *etcdData, name string) bool {
	k.schedule(data)
	isUsers := data.pods.count(func(p pod) bool { return p.name == name && p.owner == userDeployment }) > 0
	return isUsers && k.MaxDisrupted != nil && data.pods.count(func(p pod) bool { return p.owner == userDeployment && p.stopping() }) >= *k.MaxDisrupted
}

func (a kubeAPI) storeSecret(data *etcdData, key string) {
	stored := ":plain"
	if active := a.server.running(apiServer).keys[0]; active != "" {
		stored = ciphertext + active + ":sealed"
	}
	data.put(key, stored, 0)
}

func decode(r kubeRequest, body []byte) (o object, err error) {
	if r.http.Method == http.MethodDelete {
		return nil, nil
	}
	if r.http.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		if err == nil {
			body, err = json.Marshal(typed)
		}
		if err != nil {
			return nil, err
		}
	}
	return o, json.Unmarshal(body, &o)
}

func readyCondition(ready bool) []object {
	return []object{{"type": "Ready", "status": map[bool]string{true: "True", false: "Unknown"}[ready]}}
}

func withStatus(r kubeRequest, key string, nodes []Node) object {
	o := maps.Clone(r.data.objects[key])
	switch r.resource {
	case "nodes":
		n := nodes[slices.IndexFunc(nodes, func(n Node) bool { return nodesPath+n.Name == key })]
		conditions, info := readyCondition(n.Ready), object{}
		if conditions[0]["message"] = "Kubelet stopped posting node status."; n.Ready {
			conditions[0]["message"], info = "kubelet is posting ready status", object{"kubeletVersion": "v" + n.Version, "bootID": n.Server.BootID()}
			conditions[0]["lastHeartbeatTime"] = n.Server.kubelet.started.UTC().Format(time.RFC3339)
		}
		o["status"] = object{"conditions": conditions, "nodeInfo": info}
	case "deployments":
		all := r.data.pods.count(func(p pod) bool { return p.owner == key && !p.stopping() })
		ready := r.data.pods.count(func(p pod) bool { return p.owner == key && !p.stopping() && isReady(nodes, p.node) })
		o["status"] = object{"replicas": all, "updatedReplicas": all, "availableReplicas": ready}
	case "daemonsets":
		ready := len(slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return !n.Ready }))
		o["status"] = object{"desiredNumberScheduled": len(nodes), "updatedNumberScheduled": len(nodes), "numberAvailable": ready, "numberReady": ready}
	case "apiservices":
		o["status"] = object{"conditions": []object{{"type": "Available", "status": "True"}}}
	}
	return o
}

func isReady(nodes []Node, name string) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool { return n.Name == name && n.Ready })
}

// selectPods returns the pods of Deployments and DaemonSets. It has a static pod only if that is asked for by name.
func selectPods(r kubeRequest, nodes []Node) (selected []object) {
	pods := slices.Clone(r.data.pods.pods)
	for _, owner := range r.data.list("/daemonsets/") {
		for _, n := range nodes {
			pods = append(pods, pod{owner: owner, name: path.Base(owner) + "-" + n.Name, node: n.Name})
		}
	}
	query := r.http.URL.Query()
	wanted, _ := labels.ConvertSelectorToLabelsMap(query.Get("labelSelector")) // kcl selects only by equality.
	node, byNode := strings.CutPrefix(query.Get("fieldSelector"), "spec.nodeName=")
	for _, p := range pods {
		owner := r.data.objects[p.owner]
		matches := r.name == "" && (!byNode || p.node == node) && (r.namespace == "" || r.namespace == field[string](owner, "metadata", "namespace"))
		for name, value := range wanted {
			matches = matches && field[string](owner, "spec", "template", "metadata", "labels", name) == value
		}
		if matches {
			selected = append(selected, p.object(owner, isReady(nodes, p.node)))
		}
	}
	for _, n := range nodes {
		if component, found := strings.CutSuffix(r.name, "-"+n.Name); found && n.Server != nil && n.Server.running(component) != nil {
			process, o := n.Server.running(component), object{}
			_ = json.Unmarshal([]byte(process.manifest), &o) // The fake kubeadm has written it.
			o["metadata"] = object{"name": r.name, "namespace": r.namespace, "annotations": object{"kubernetes.io/config.mirror": process.uid}}
			o["status"] = object{"phase": "Running", "conditions": readyCondition(true), "containerStatuses": []object{{"containerID": process.containerID}}}
			selected = append(selected, r.typed(o))
		}
	}
	return selected
}

func (p pod) object(owner object, ready bool) object {
	kind := "ReplicaSet"
	if strings.Contains(p.owner, "/daemonsets/") {
		kind = "DaemonSet"
	}
	metadata := merged(field[object](owner, "spec", "template", "metadata"), object{
		"name": p.name, "uid": p.name, "namespace": field[string](owner, "metadata", "namespace"),
		"ownerReferences": []object{{"apiVersion": "apps/v1", "kind": kind, "name": path.Base(p.owner), "controller": true}},
	})
	if p.stopping() {
		metadata["deletionTimestamp"] = metav1.NewTime(p.endsAt)
	}
	status := object{"phase": "Running", "podIP": "10.244.0.1", "conditions": readyCondition(ready)}
	if p.node == "" {
		status = object{"phase": "Pending", "conditions": []object{{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}}}
	}
	return object{"metadata": metadata, "spec": object{"nodeName": p.node}, "status": status}
}

// Deploy gives the cluster a user's workload, and on Kubernetes a Secret too. The API must be up.
func (w *World) Deploy(replicas int) {
	if s := w.Find(w.Kubernetes.serves); s == nil {
		w.Swarm.replicas = map[string]int{"web": replicas}
	} else {
		w.Kubernetes.put(dataVia(s), userDeployment, workload("web", float64(replicas)))
		w.Kubernetes.put(dataVia(s), "/api/v1/namespaces/default/secrets/web", object{})
		kubeAPI{w.Kubernetes, s}.storeSecret(dataVia(s), secretsKey+"default/web")
	}
	w.Settle()
}

const userDeployment = "/apis/apps/v1/namespaces/default/deployments/web"

// Deployed reports whether the cluster still has the user's workload.
func (w *World) Deployed() bool {
	return w.Swarm.replicas != nil || w.Etcd.current.data.objects[userDeployment] != nil
}

// DeleteObject removes the object at a path of the API, as a user with kubectl might.
func (k *Kubernetes) DeleteObject(path string) { delete(k.world.Etcd.current.data.objects, path) }
