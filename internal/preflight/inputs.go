package preflight

import (
	"path/filepath"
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
	// largestKeptSecret bounds the local secret files whose text the state keeps.
	largestKeptSecret = 1 << 20
)

// inputs is what the user's bootstrap takes from this machine, beside the cluster file.
type inputs struct {
	local    map[string]state.LocalFile
	Withheld []string
}

func (in inputs) Save(record *state.Cluster) { record.Local, record.Withheld = in.local, in.Withheld }

// ReadInputs reads the local files, and finds text that must stay out of
// user-data. The store is nil offline; sends is false if no node will be reached,
// and mayDiffer is true if a finished cluster is to take a file that has changed.
func ReadInputs(env session.Env, file *clusterfile.Resolved, store *state.Store, sends, mayDiffer bool) (inputs, error) {
	var record state.Cluster
	if store != nil {
		record = store.Cluster()
		if err := file.RestoreSecrets(record.Spec, PlaceholderKey(record)); err != nil {
			return inputs{}, err
		}
	}
	// A node that has been reached may hold the file already. If it does not, its sync says so.
	needed := map[string]bool{}
	for _, n := range file.Nodes() {
		needed[n.Pool] = needed[n.Pool] || record.Roster == nil && sends && (store == nil || store.Node(n.Name).HostKey.Public == "")
	}
	var found Findings
	in := inputs{local: map[string]state.LocalFile{}, Withheld: record.Withheld}
	for _, pool := range file.Pools() {
		for _, f := range pool.Files {
			key := nodeconfig.LocalKey(f)
			if f.From == "" || in.local[key].Content != nil {
				continue
			}
			saved, known := record.Local[key]
			switch local, err := readLocal(env, file, f); {
			case err != nil && known && !needed[pool.Name] && !file.Written(f.Field+".from"):
				// The name comes from the state, which may be a colleague's.
				file.Warnings = file.Warnings.With(file.Problem(f.Field+".from", err.Error()+", so it was not compared with what the nodes were sent",
					"To compare it, run `kcl apply --dry-run` on a machine that has it."))
				in.local[key] = saved
			case err != nil:
				found.problems = found.problems.With(file.Problem(f.Field+".from", err.Error(), "Name a file that you can read; a relative path starts at the cluster file's folder."))
			case known && !mayDiffer && local.SHA256 != saved.SHA256 && !file.Written(f.Field+".from"):
				// An edit that is not ready yet must not stop a repair.
				file.Warnings = file.Warnings.With(file.Problem(f.Field+".from", f.From+" has changed since the cluster got it, and is not sent", "Send it with `kcl apply`."))
				in.local[key] = saved
			case known && record.IsCreated() && !mayDiffer && local.SHA256 != saved.SHA256:
				found.refused = true
				found.problems = found.problems.With(file.Problem(f.Field+".from", f.From+" has changed since the cluster got it",
					"Send it with `kcl apply`, or put its content back."))
			default:
				in.local[key] = local
			}
		}
	}
	switch {
	case !record.IsCreated():
		in.Withheld = withhold(file, secrets.Known(env, file.Cluster, record.ProxyPassword, in.local))
	case mayDiffer:
		// Another member may know other secrets.
		fields := withhold(file, secrets.Known(env, file.Cluster, record.ProxyPassword, in.local))
		in.Withheld = slices.Compact(slices.Sorted(slices.Values(slices.Concat(record.Withheld, fields))))
	}
	return in, found.Err()
}

func readLocal(env session.Env, file *clusterfile.Resolved, f spec.File) (state.LocalFile, error) {
	content, err := file.ReadLocal(f, env.Getenv)
	local := state.LocalFile{SHA256: bootstrap.File{Content: content}.Hash(), Content: &content}
	if f.Secret && len(content) <= largestKeptSecret {
		local.Secret = []byte(content)
	}
	return local, err
}

// withhold lists the fields whose text holds one of the secrets, and warns of each.
func withhold(file *clusterfile.Resolved, secrets []string) (fields []string) {
	scrubber := redact.New(secrets...)
	for _, pool := range file.Pools() {
		for _, f := range nodeconfig.WrittenFiles(pool.Custom) {
			if !f.Secret && !slices.Contains(fields, f.Origin) && scrubber.Known(f.Content) != f.Content {
				fields = append(fields, f.Origin)
				file.Warnings = append(file.Warnings, file.Problem(f.Origin+".content",
					"this holds a secret of clouds.yaml, the proxy, a setting or a secret file, so it goes over SSH and not in user-data",
					"Keep the secret in a file with `secret: true`, which only root can read."))
			}
		}
	}
	return fields
}

// FolderOf is where a file's relative paths start.
func FolderOf(doc clusterfile.Document) string {
	folder, _ := filepath.Abs(filepath.Dir(doc.File)) // With no working folder, no relative path has been read.
	return folder
}
