package kubeaddons

import (
	"context"
	"fmt"
	"testing"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

type removals struct {
	Record
	done []addons.Addon
}

func (r *removals) Removed(addon addons.Addon) error {
	r.done = append(r.done, addon)
	return nil
}

func TestAnAddonIsRemovedOnceNothingNeedsItAndOnlyItsOwnObjectsAre(t *testing.T) {
	const volume = "/api/v1/persistentvolumes/data"
	own := fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, addons.Label, addons.CinderCSI)
	s := newStore(t, map[string]string{
		"/apis/storage.k8s.io/v1":                            `{"resources": [{"name": "csidrivers", "kind": "CSIDriver"}, {"name": "storageclasses", "kind": "StorageClass"}]}`,
		"/apis/storage.k8s.io/v1/csidrivers/" + cinderDriver: own,
		"/apis/storage.k8s.io/v1/storageclasses/cinder":      `{"metadata": {"labels": {"made-by": "the user"}}}`,
		"/api/v1/persistentvolumes/other":                    `{"metadata": {"name": "other"}, "spec": {"csi": {"driver": "nfs"}}}`,
		volume:                                               `{"metadata": {"name": "data"}, "spec": {"csi": {"driver": "` + cinderDriver + `"}}}`,
	})
	record := &removals{}
	testVolume := engine.Done("")
	b := Installer{Cluster: spec.Defaults(), Record: record, TestVolumeRemoved: func(context.Context, *kubeapi.Client) (engine.Verdict, error) { return testVolume, nil }}
	removed := func(ctx context.Context) (engine.Verdict, error) {
		return b.addonRemoved(ctx, s.Client, addons.CinderCSI)
	}
	s.Expect(removed, "still needed by PersistentVolume data")

	// The volume of a failed test is no reason to refuse, and the driver stays until it has deleted it.
	s.JSON[volume] = `{"spec": {"csi": {"driver": "` + cinderDriver + `"}, "storageClassName": "` + TestClass + `"}}`
	if err := CheckUnused(t.Context(), s.Client, addons.CinderCSI); err != nil {
		t.Error(err)
	}
	testVolume = engine.Wait("the test volume")
	s.Expect(removed, "the test volume")
	testVolume = engine.Done("")
	delete(s.JSON, volume)
	s.Expect(removed, "", "DELETE "+cinderDriver)
	if len(record.done) != 1 {
		t.Errorf("the state was told of %q", record.done)
	}
}

func TestOnlyItsOwnIngressesHoldTheController(t *testing.T) {
	s := newStore(t, map[string]string{})
	unused := func(ctx context.Context) (engine.Verdict, error) {
		return engine.Done(""), CheckUnused(ctx, s.Client, addons.Ingress)
	}
	for _, c := range [][2]string{{"nginx", ""}, {ingressClass, "needed by Ingress object shop/openstack"}} {
		s.JSON["/ingresses/"+c[0]] = fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "shop", "annotations": {%q: %[1]q}}}`, c[0], ingressClassKey)
		s.Expect(unused, c[1])
	}
}
