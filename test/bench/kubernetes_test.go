//go:build linux && bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/state"
)

// kubernetes stands in for an API server whose Nodes are all Ready. It echoes every write, and has no other object.
type kubernetes struct {
	nodes       []corev1.Node
	nodesListed atomic.Int64
}

func newKubernetes(store *state.Store) *kubernetes {
	// A kubelet reports at most 50 images, which make up most of a busy Node's size.
	status := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	for i := range 50 {
		name := fmt.Sprint("registry.example.org/a-team/an-application-", i)
		status.Images = append(status.Images, corev1.ContainerImage{Names: []string{name + ":v1.2.3", name + "@sha256:" + strings.Repeat("0", 64)}, SizeBytes: 1 << 27})
	}
	k := &kubernetes{}
	for _, n := range inventory.Nodes(store) {
		k.nodes = append(k.nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Server}, Status: status})
	}
	return k
}

func (k *kubernetes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch query := r.URL.Query(); {
	case r.Method == http.MethodPatch:
		fmt.Fprint(w, "{}")
	case r.Method != http.MethodGet:
		body, _ := io.ReadAll(r.Body) // The client would report a cut reply.
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(body)
	case path.Base(r.URL.Path) != "nodes":
		http.NotFound(w, r)
	case query.Has("labelSelector"):
		_ = json.NewEncoder(w).Encode(corev1.NodeList{Items: k.nodes[:1]})
	default:
		first, _ := strconv.Atoi(query.Get("continue"))
		limit, _ := strconv.Atoi(query.Get("limit"))
		end := min(first+cmp.Or(limit, len(k.nodes)), len(k.nodes))
		page := corev1.NodeList{Items: k.nodes[first:end]}
		if k.nodesListed.Add(int64(end - first)); end < len(k.nodes) {
			page.Continue = strconv.Itoa(end)
		}
		_ = json.NewEncoder(w).Encode(page)
	}
}
