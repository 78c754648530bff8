package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

const (
	// maxSavedSecret is the size of the largest local secret file whose content the state keeps.
	maxSavedSecret = 1 << 20

	fixUnreadable = "Name a file that you can read; a relative path starts at the cluster file's directory."
)

// Inputs is what the user's bootstrap takes from this machine, besides the cluster file.
type Inputs struct {
	Local map[string]state.LocalFile
	// Withheld lists the fields whose text holds a known secret, and so stays out of user-data.
	Withheld []string
}

func (in Inputs) save(record *state.Cluster) { record.Local, record.Withheld = in.Local, in.Withheld }

// ReadInputs reads the local files that the cluster file names, and finds text that must stay out of user-data. The store is nil
// offline. reachesNodes is false if the run sends no file, and acceptChanges is true if a running cluster is to take changed files.
func ReadInputs(env session.Env, file *clusterfile.Resolved, store *state.Store, reachesNodes, acceptChanges bool) (Inputs, error) {
	var record state.Cluster
	if store != nil {
		record = store.Cluster()
		if err := file.RestoreSecrets(record.Spec, PlaceholderKey(record)); err != nil {
			return Inputs{}, err
		}
	}
	// A node that has been reached may have its files already. If it does not, its sync reports that.
	needed := map[string]bool{}
	for _, n := range file.Nodes() {
		needed[n.Pool] = needed[n.Pool] || record.Inventory == nil && reachesNodes && (store == nil || store.Node(n.Name).HostKey.Public == "")
	}
	found, in := findings{file: file}, Inputs{Local: map[string]state.LocalFile{}, Withheld: record.Withheld}
	for _, pool := range file.Pools() {
		for _, f := range pool.Files {
			key, field := nodeconfig.LocalKey(f), f.Field+".from"
			if f.From == "" || in.Local[key].Content != nil {
				continue
			}
			local, err := readLocal(env, file, f)
			saved, known := record.Local[key]
			changed := known && !acceptChanges && local.SHA256 != saved.SHA256
			switch {
			case err != nil && known && !needed[pool.Name] && !file.Written(field):
				// The path comes from the state, which may have been written on a colleague's machine.
				found.warn(field, err.Error()+", so it was not compared with what the nodes were sent", "To compare it, run `kcl apply --dry-run` on a machine that has it.")
				in.Local[key] = saved
			case err != nil:
				found.invalid(field, err.Error(), fixUnreadable)
			case changed && !file.Written(field):
				// An unfinished edit must not block a repair.
				found.warn(field, f.From+" has changed since the cluster got it, and is not sent", "Send it with `kcl apply`.")
				in.Local[key] = saved
			case changed && record.IsCreated():
				found.refuse(field, f.From+" has changed since the cluster got it", "Send it with `kcl apply`, or put its content back.")
			default:
				in.Local[key] = local
			}
		}
	}
	switch {
	case !record.IsCreated():
		in.Withheld = fieldsWithSecrets(&found, secrets.Known(env, file.Cluster, record.ProxyPassword, in.Local))
	case acceptChanges:
		// Another member may know other secrets, so no field leaves the list.
		fields := fieldsWithSecrets(&found, secrets.Known(env, file.Cluster, record.ProxyPassword, in.Local))
		in.Withheld = slices.Compact(slices.Sorted(slices.Values(slices.Concat(record.Withheld, fields))))
	}
	return in, found.err()
}

func readLocal(env session.Env, file *clusterfile.Resolved, f spec.File) (state.LocalFile, error) {
	content, err := file.ReadLocal(f, env.Getenv)
	local := state.LocalFile{SHA256: bootstrap.File{Content: content}.Hash(), Content: &content}
	if f.Secret && len(content) <= maxSavedSecret {
		local.Secret = []byte(content)
	}
	return local, err
}

// fieldsWithSecrets lists the fields whose text holds one of the secrets, and warns of each.
func fieldsWithSecrets(found *findings, secrets []string) (fields []string) {
	scrubber := redact.New(secrets...)
	for _, pool := range found.file.Pools() {
		for _, f := range nodeconfig.WrittenFiles(pool.Custom) {
			if !f.Secret && !slices.Contains(fields, f.Origin) && scrubber.Known(f.Content) != f.Content {
				fields = append(fields, f.Origin)
				found.warn(f.Origin+".content", "this holds a secret of clouds.yaml, the proxy, a setting or a secret file, so it goes over SSH and not in user-data",
					"Keep the secret in a file with `secret: true`, which only root can read.")
			}
		}
	}
	return fields
}

// ReadManifests reads and parses the user's manifests. The record is empty offline.
func ReadManifests(env session.Env, file *clusterfile.Resolved, record state.Cluster) (manifests []kubeaddons.Manifest, _ error) {
	var parser addons.Parser
	found, seen := findings{file: file}, map[string]string{}
	mayWriteConfig := slices.ContainsFunc(addons.Possible(file.Cluster), addons.Addon.CallsCloud)
	for i, m := range file.Addons.Manifests {
		field := spec.ManifestField(i)
		text, err := file.ReadManifest(i, env.Getenv)
		switch {
		case clusterfile.IsPlaceholder(m.Content):
			continue // Offline, there is no state to restore its text from.
		case err != nil && record.IsCreated() && !file.Written(field):
			// The path comes from the state, which may have been written on a colleague's machine.
			found.warn(field, err.Error()+", so its objects were not compared and stay as they are", "To compare them, run `kcl apply --dry-run` on a machine that has it.")
			continue
		case err != nil:
			found.invalid(field, err.Error(), fixUnreadable)
			continue
		}
		objects, err := parser.Parse(text)
		if errors.Is(err, addons.ErrTooLarge) {
			found.invalid(field, fmt.Sprintf("%s cannot be applied, because %v", cmp.Or(m.From, "this text"), err), "Use fewer aliases, and fewer or smaller manifests.")
			break
		}
		if err != nil {
			found.invalid(field, fmt.Sprintf("%s cannot be applied: %v", cmp.Or(m.From, "this text"), err), "Give Kubernetes objects as YAML or JSON, as `kubectl apply -f` takes them.")
		}
		for _, o := range objects {
			key := fmt.Sprint(o.GroupVersionKind().GroupKind(), " ", cmp.Or(o.GetNamespace(), "default"), " ", o.GetName())
			if first, twice := seen[key]; twice {
				found.invalid(field, addons.Name(o)+" is in "+first+" already, and each would undo the other", "Keep one of them.")
			} else if mayWriteConfig && key == "Secret kube-system "+addons.ConfigSecret {
				found.invalid(field, addons.Name(o)+" is the one that kcl writes", "Change its settings with addons.cloudConfig.")
			}
			seen[key] = field
		}
		manifests = append(manifests, kubeaddons.Manifest{Title: "Manifest " + cmp.Or(m.From, fmt.Sprint(i+1)), Objects: objects})
	}
	return manifests, found.err()
}
