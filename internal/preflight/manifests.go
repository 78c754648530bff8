package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// ReadManifests reads and parses the user's manifests. The record is empty offline.
func ReadManifests(env session.Env, file *clusterfile.Resolved, record state.Cluster) (manifests []kubeaddons.Manifest, _ error) {
	r := manifestReader{findings: findings{file: file}, seen: map[string]string{}}
	for i, m := range file.Addons.Manifests {
		field := spec.ManifestField(i)
		texts, err := file.ReadManifest(i, env.Getenv)
		switch {
		case clusterfile.IsPlaceholder(m.Content):
			// Offline, there is no state to restore its text from.
		case err != nil && record.IsCreated() && !file.Written(field):
			// The path comes from the state, which may have been written on a colleague's machine.
			r.warn(field, err.Error()+", so its objects were not compared and stay as they are", "To compare them, run `kcl apply --dry-run` on a machine that has the manifest.")
			manifests = append(manifests, kubeaddons.Manifest{Title: "Manifest " + m.From, Unread: true})
		case err != nil:
			r.invalid(field, err.Error(), fixUnreadable)
		default:
			objects, fits := r.parse(field, texts)
			if !fits {
				return nil, r.err()
			}
			manifests = append(manifests, kubeaddons.Manifest{Title: "Manifest " + cmp.Or(m.From, fmt.Sprint(i+1)), Objects: objects})
		}
	}
	return manifests, r.err()
}

// manifestReader parses the manifests of one cluster file.
type manifestReader struct {
	findings
	parser addons.Parser
	// seen holds, by object, the manifest that has it.
	seen map[string]string
}

// parse returns false if the manifests so far exceed the parser's limit.
func (r *manifestReader) parse(field string, texts []clusterfile.ManifestText) (all []*addons.Object, fits bool) {
	mayWriteConfig := slices.ContainsFunc(addons.Possible(r.file.Cluster), addons.Addon.CallsCloud)
	for _, m := range texts {
		objects, err := r.parser.Parse(m.Text)
		if errors.Is(err, addons.ErrTooLarge) {
			r.invalid(field, fmt.Sprintf("%s cannot be applied, because %v", cmp.Or(m.Name, "this text"), err), "Use fewer aliases, and fewer or smaller manifests.")
			return nil, false
		}
		if err != nil {
			r.invalid(field, fmt.Sprintf("%s cannot be applied: %v", cmp.Or(m.Name, "this text"), err), "Give Kubernetes objects as YAML or JSON, as `kubectl apply -f` takes them.")
		}
		for _, o := range objects {
			key := fmt.Sprint(o.GroupVersionKind().GroupKind(), " ", cmp.Or(o.GetNamespace(), "default"), " ", o.GetName())
			if first, twice := r.seen[key]; twice {
				r.invalid(field, addons.Name(o)+" is in "+first+" already, and each would overwrite the other", "Keep only one of them.")
			} else if mayWriteConfig && key == "Secret kube-system "+addons.ConfigSecret {
				r.invalid(field, addons.Name(o)+" is the one that kcl writes", "Change its settings with addons.cloudConfig.")
			}
			if r.seen[key] = field; len(texts) > 1 {
				r.seen[key] = m.Name
			}
		}
		all = append(all, objects...)
	}
	if len(texts) > 1 {
		// The names of a directory's files seldom put a namespace or a CRD before what needs it.
		isNeededFirst := func(o *addons.Object) bool {
			return o.GetKind() == "Namespace" || o.GetKind() == "CustomResourceDefinition"
		}
		slices.SortStableFunc(all, func(a, b *addons.Object) int { return resource.TrueFirst(isNeededFirst(a), isNeededFirst(b)) })
	}
	return all, true
}
