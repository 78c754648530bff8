package kubeapi

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/testkit/kubefake"
)

func claimedVolume(name, source, affinity string) string {
	if affinity != "" {
		affinity = fmt.Sprintf(`, "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [%s]}]}}`, affinity)
	}
	return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {%s, "claimRef": {"namespace": "app", "name": "%[1]s-claim"}%[3]s}, "status": {"phase": "Bound"}}`, name, source, affinity)
}

func TestNodeDataNamesWhatIsOnTheNodeAndNothingElse(t *testing.T) {
	const (
		here   = `{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n"]}`
		there  = `{"key": "kubernetes.io/hostname", "operator": "In", "values": ["other"]}`
		zone   = `{"key": "zone", "operator": "In", "values": ["a"]}`
		local  = `"local": {"path": "/srv"}`
		driver = `"csi": {"driver": "d", "volumeHandle": "h"}`
	)
	s := newStore(t, map[string]string{kubefake.NodePath: `{"metadata": {"name": "n", "labels": {"kubernetes.io/hostname": "n", "zone": "a"}}}`})
	for name, volume := range map[string][2]string{
		"local": {local, here}, "local-by-label": {local, zone}, "local-elsewhere": {local, there},
		"local-driver": {driver, here}, "cinder": {driver, zone},
		"path-in-use": {`"hostPath": {"path": "/srv"}`, ""}, "path-unused": {`"hostPath": {"path": "/srv"}`, ""},
	} {
		s.JSON["/api/v1/persistentvolumes/"+name] = claimedVolume(name, volume[0], volume[1])
	}
	s.JSON["/api/v1/persistentvolumes/free"] = strings.Replace(claimedVolume("free", local, here), "Bound", "Available", 1)
	s.addPod("db", kubefake.OwnedByReplicaSet+`, "labels": {"app": "db"}`, `, "spec": {
		"containers": [{"volumeMounts": [{"name": "data"}, {"name": "certs", "readOnly": true}]}],
		"volumes": [{"name": "data", "hostPath": {"path": "/srv/db"}}, {"name": "certs", "hostPath": {"path": "/etc/ssl"}},
			{"name": "scratch", "emptyDir": {}}, {"name": "claim", "persistentVolumeClaim": {"claimName": "path-in-use-claim"}}]}`)
	s.addPod("agent", kubefake.OwnedByDaemonSet, `, "spec": {"volumes": [{"name": "cache", "emptyDir": {}}]}`)
	for name, pdb := range map[string]struct {
		app     string
		allowed int
	}{"blocks": {"db", 0}, "allows": {"db", 1}, "unrelated": {"web", 0}} {
		s.JSON["/apis/policy/v1/namespaces/app/poddisruptionbudgets/"+name] = fmt.Sprintf(
			`{"metadata": {"name": %q, "namespace": "app"}, "spec": {"selector": {"matchLabels": {"app": %q}}}, "status": {"disruptionsAllowed": %d}}`, name, pdb.app, pdb.allowed)
	}

	got, err := s.NodeData(t.Context(), "n")
	want := NodeData{
		Volumes: []LocalVolume{
			{"local", "app/local-claim"}, {"local-by-label", "app/local-by-label-claim"}, {"local-driver", "app/local-driver-claim"}, {"path-in-use", "app/path-in-use-claim"},
		},
		HostPaths: []string{"/srv/db (pod app/db)"}, EmptyDirs: []string{"scratch (pod app/db)"}, BlockingPDBs: []string{"app/blocks"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	delete(s.JSON, kubefake.NodePath)
	if got, err = s.NodeData(t.Context(), "n"); err != nil || !slices.Contains(got.Volumes, want.Volumes[0]) {
		t.Errorf("with the Node object deleted: %+v, %v", got, err)
	}
}
