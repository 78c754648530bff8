package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// ReadManifests parses the user's manifests. The record is empty offline.
func ReadManifests(env session.Env, file *clusterfile.Resolved, record state.Cluster) (manifests []kubeaddons.Manifest, _ error) {
	var found Findings
	var parser addons.Parser
	seen := map[string]string{}
	for i, m := range file.Addons.Manifests {
		field := spec.ManifestField(i)
		report := func(cause, fix string) { found.problems = append(found.problems, file.Problem(field, cause, fix)) }
		text, err := file.ReadManifest(i, env.Getenv)
		switch {
		case clusterfile.IsPlaceholder(m.Content):
			// Offline there is no state to take its text from.
			continue
		case err != nil && record.IsCreated() && !file.Written(field):
			// The name comes from the state, which may be a colleague's.
			file.Warnings = append(file.Warnings, file.Problem(field, err.Error()+", so its objects were not compared and stay as they are",
				"To compare them, run `kcl apply --dry-run` on a machine that has it."))
			continue
		case err != nil:
			report(err.Error(), "Name a file that you can read; a relative path starts at the cluster file's folder.")
			continue
		}
		objects, err := parser.Parse(text)
		if errors.Is(err, addons.ErrTooLarge) {
			report(fmt.Sprintf("%s cannot be applied, because %v", cmp.Or(m.From, "this text"), err), "Use fewer aliases, and fewer or smaller manifests.")
			break
		}
		if err != nil {
			report(fmt.Sprintf("%s cannot be applied: %v", cmp.Or(m.From, "this text"), err), "Give Kubernetes objects as YAML or JSON, as `kubectl apply -f` takes them.")
		}
		for _, o := range objects {
			key := fmt.Sprint(o.GroupVersionKind().GroupKind(), " ", cmp.Or(o.GetNamespace(), "default"), " ", o.GetName())
			if first, twice := seen[key]; twice {
				report(addons.Name(o)+" is in "+first+" already, and each would undo the other", "Keep one of them.")
			} else if key == "Secret kube-system "+addons.ConfigSecret && mayCallTheCloud(file.Cluster) {
				report(addons.Name(o)+" is the one that kcl writes", "Change its settings with addons.cloudConfig.")
			}
			seen[key] = field
		}
		manifests = append(manifests, kubeaddons.Manifest{Title: "Manifest " + cmp.Or(m.From, fmt.Sprint(i+1)), Objects: objects})
	}
	return manifests, found.Err()
}

func mayCallTheCloud(c *spec.Cluster) bool {
	return slices.ContainsFunc(addons.Possible(c), addons.Addon.CallsCloud)
}
