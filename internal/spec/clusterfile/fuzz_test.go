package clusterfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

func FuzzClusterFile(f *testing.F) {
	for _, more := range []string{
		"", "version: V1.34.3\nkind: cluster\nidentity: {mode: ' NONE'}", "workers: [&w {name: a, count: 1999}, {<<: *w, name: b}]",
		"flannel: {network: 172.20.0.0/16, subnetLen: 25}\nnetwork: {subnet: 10.0.0.0/30, dns: [192.0.2.1]}",
		"files: [{path: /etc/motd, content: \"a\\n\", mode: 0640}]\nkubelet: {maxPods: 60, a: [.inf, ~]}",
		"kubeProxy: {mode: nftables}\ncomponents: {etcd: {url: 'https://a/b'}}\nmirrors: {files: 'https://m'}", "nme: [x]",
	} {
		f.Add([]byte(minimal + more))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := Parse("c.yaml", bytes.NewReader(data))
		if err != nil {
			return
		}
		r, err := Resolve(spec.Defaults(), nil, doc)
		if err != nil {
			hasPlacesAndFixes(t, err)
			return
		}
		names := map[string]bool{}
		for _, n := range r.Nodes() {
			if names[n.Name] = true; n.Image == "" || n.Flavor == "" || len(r.Name+"-"+n.Name) > 63 {
				t.Fatalf("accepted %+v", n)
			}
		}
		if len(names) != len(r.Nodes()) || len(names) == 0 || len(names) > spec.MaxNodes {
			t.Fatalf("accepted %d nodes with %d names", len(r.Nodes()), len(names))
		}
		// What `validate -o json` prints is the same cluster.
		printed, err := json.Marshal(r.Cluster)
		if err != nil {
			t.Fatal(err)
		}
		if changes := Changes(r.Cluster, resolve(t, string(printed)).Cluster); len(changes) > 0 {
			t.Errorf("%s differs in %q", printed, changes)
		}
	})
}

func hasPlacesAndFixes(t *testing.T, err error) {
	var found Problems
	if !errors.As(err, &found) || !failure.Is(err, failure.BadInput) || len(found) == 0 {
		t.Fatalf("got %v", err)
	}
	for _, p := range found {
		if p.File != "c.yaml" || p.Line < 1 || p.Cause == "" || p.Fix == "" {
			t.Errorf("got %+v", p)
		}
	}
}

func TestClusterFileLimitsAreExact(t *testing.T) {
	sized := func(name, workers int) string {
		return fmt.Sprintf("name: %s\nimage: i\nflavor: f\nnetwork: {subnet: 10.0.0.0/16}\nflannel: {network: 172.16.0.0/12}\nworkers: [{name: w, count: %d}]",
			strings.Repeat("n", name), workers)
	}
	if nodes := resolve(t, sized(spec.MaxNameLength, spec.MaxNodes-1)).Nodes(); len(nodes) != spec.MaxNodes {
		t.Errorf("%d nodes", len(nodes))
	}
	for text, field := range map[string]string{
		sized(spec.MaxNameLength+1, 1): "name", sized(1, spec.MaxNodes): "workers[0].count", sized(1, 1<<31-1): "workers[0].count",
	} {
		if found := problems(t, text); found[0].Field != field {
			t.Errorf("got %v", found)
		}
	}
}
