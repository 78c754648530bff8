package preflight

import (
	"fmt"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

const (
	// maxSavedFile is the size of the largest local file whose content the state keeps.
	maxSavedFile = 1 << 20

	fixUnreadable = "Specify a file that you can read; a relative path starts at the cluster file's directory."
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
				found.warn(field, err.Error()+", so it was not compared with what the nodes were sent", "To compare it, run `kcl apply --dry-run` on a machine that has the file.")
				in.Local[key] = saved
			case err != nil:
				found.invalid(field, err.Error(), fixUnreadable)
			case changed && !file.Written(field):
				// An unfinished edit must not block a repair.
				found.warn(field, f.From+" has changed since it was last applied, and is not sent", "Send it with `kcl apply`.")
				in.Local[key] = saved
			case changed && record.IsCreated():
				found.refuse(field, f.From+" has changed since it was last applied", "Send it with `kcl apply`, or restore its previous content.")
			default:
				in.Local[key] = local
			}
		}
	}
	in.keepForAgent(&found)
	logins, _ := registryLogins(env, file, record) // The caller reports a password that is missing.
	known := secrets.Known(env, state.Cluster{Spec: file.Cluster, ProxyPassword: record.ProxyPassword, Local: in.Local, RegistryLogins: logins})
	switch {
	case !record.IsCreated():
		in.Withheld = fieldsWithSecrets(&found, known)
	case acceptChanges:
		// Another member may know other secrets, so no field leaves the list.
		fields := fieldsWithSecrets(&found, known)
		in.Withheld = slices.Compact(slices.Sorted(slices.Values(slices.Concat(record.Withheld, fields))))
	}
	return in, found.err()
}

// keepForAgent makes the state keep the local files of workers, if the cluster has an agent that adds workers.
func (in Inputs) keepForAgent(found *findings) {
	if !found.file.HasAgent() {
		return
	}
	for _, pool := range found.file.Pools()[1:] {
		for _, f := range pool.Files {
			key := nodeconfig.LocalKey(f)
			switch local := in.Local[key]; {
			case local.Content == nil || !pool.IsAutoscaled() && !found.file.AutoRepair:
			case len(*local.Content) > maxSavedFile:
				found.invalid(f.Field+".from", fmt.Sprintf("the agent must hold %s in order to add workers, and it is larger than the limit of %d MiB", f.From, maxSavedFile>>20),
					"Let a preBootstrap command download it.")
			default:
				local.Kept = append([]byte{}, *local.Content...)
				in.Local[key] = local
			}
		}
	}
}

func readLocal(env session.Env, file *clusterfile.Resolved, f spec.File) (state.LocalFile, error) {
	content, err := file.ReadLocal(f, env.Getenv)
	local := state.LocalFile{SHA256: bootstrap.File{Content: content}.Hash(), Content: &content}
	if f.Secret && len(content) <= maxSavedFile {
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
				found.warn(f.Origin+".content", "this holds a secret of clouds.yaml, the proxy, a registry, a setting or a secret file, so it goes over SSH and not in user-data",
					"Keep the secret in a file with `secret: true`, which only root can read.")
			}
		}
	}
	return fields
}
