package kubeaddons

import (
	"context"
	"encoding/json"
	"testing"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

func TestOnlyKclsStorageClassesThatAreUnwantedOrChangedAreDeleted(t *testing.T) {
	const classes = "/apis/storage.k8s.io/v1/storageclasses/"
	render := func(wanted ...spec.StorageClass) []*addons.Object {
		cluster := spec.Defaults()
		cluster.Addons.StorageClasses = wanted
		objects, err := addons.CinderCSI.Objects(addons.Inputs{Cluster: cluster})
		if err != nil {
			t.Fatal(err)
		}
		return objects
	}
	s := newStore(t, map[string]string{classes + "theirs": `{"metadata": {"name": "theirs"}}`})
	for _, o := range render(spec.StorageClass{Name: "fast", Type: "ssd"}, spec.StorageClass{Name: "kept"}, spec.StorageClass{Name: "old"}) {
		if text, _ := json.Marshal(o.Object); addons.IsStorageClass(o) {
			s.JSON[classes+o.GetName()] = string(text)
		}
	}
	wanted := render(spec.StorageClass{Name: "fast", Type: "nvme"}, spec.StorageClass{Name: "kept", Default: true, ReclaimPolicy: spec.ReclaimDelete})
	s.Expect(func(ctx context.Context) (engine.Verdict, error) { return oldClassesDeleted(ctx, s.Client, wanted) }, "", "DELETE fast", "DELETE old")

	for name, want := range map[string]string{"kept": "", "theirs": "which is not kcl's"} {
		s.Expect(func(ctx context.Context) (engine.Verdict, error) {
			return engine.Done(""), checkNoForeignClass(ctx, s.Client, render(spec.StorageClass{Name: name}))
		}, want)
	}
}
