package preflight

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// ResolveFor resolves the file of an existing cluster over its saved defaults. The file may be the output of `kcl config`.
func ResolveFor(record state.Cluster, doc clusterfile.Document) (*clusterfile.Resolved, error) {
	file, err := clusterfile.Resolve(record.Defaults, nil, doc)
	if err != nil {
		return file, err
	}
	if record.IsCreated() {
		file.Cluster = file.KeepingSizesOf(record.Spec)
	}
	nodes := record.Nodes()
	file.KeepPatch(record.Spec.Version, nodes.Software[nodes.Published].Version)
	return file, file.RestoreSecrets(record.Spec, PlaceholderKey(record))
}

// PlaceholderKey returns the key for the placeholders of secrets. Every cluster has it, and it is never rotated.
func PlaceholderKey(record state.Cluster) string { return record.Seed() }

// ResolveNew resolves the file of a new cluster over the current defaults: kcl's, the site's if there is
// an entry, the user's SSH key, and flannel's environment variables. It also returns notes on what it used.
func ResolveNew(env session.Env, doc clusterfile.Document, entry *cloud.Entry) (*clusterfile.Resolved, []string, error) {
	base := defaults{file: doc}
	if entry != nil {
		base.documents = entry.SiteDefaults
	}
	if !doc.SetsSSHKeys() && !slices.ContainsFunc(base.documents, clusterfile.Document.SetsSSHKeys) {
		if key, found := openssh.DefaultPublicKey(env.Getenv); found {
			base.add(clusterfile.SSHKeySetting(key.Path, key.Line))
			if key.NeedsAgent {
				base.notes = append(base.notes, "The cluster gets the SSH key "+key.Path+", whose private key kcl cannot read from ~/.ssh. `kcl recover` will need that key in your SSH agent.")
			}
		}
	}
	prefix, warnings := Variable(env.Getenv, netcfg.PrefixVariable, netcfg.OldPrefixVariable)
	base.notes = append(base.notes, warnings...)
	base.setFlannel("etcdPrefix", netcfg.PrefixVariable, prefix)

	if endpoints, warnings := Variable(env.Getenv, netcfg.EndpointsVariable, netcfg.OldEndpointsVariable); endpoints != "" && !doc.SetsFlannel("etcdEndpoints") {
		variable := netcfg.EndpointsVariable
		if warnings != nil {
			variable = netcfg.OldEndpointsVariable
		}
		base.notes = append(base.notes, warnings...)
		// The TLS files in the environment apply only to the endpoints in the environment.
		external := base
		external.add(clusterfile.EndpointsSetting("$"+variable, endpoints), "flannel.etcdEndpoints is from "+variable+" in the environment, so flannel uses an external etcd.")
		external.setFlannel("etcdCAFile", netcfg.CAVariable, env.Getenv(netcfg.CAVariable))
		external.setFlannel("etcdCertFile", netcfg.CertVariable, env.Getenv(netcfg.CertVariable))
		external.setFlannel("etcdKeyFile", netcfg.KeyVariable, env.Getenv(netcfg.KeyVariable))
		file, err := clusterfile.ResolveNew(external.documents, doc)
		problems, _ := errors.AsType[clusterfile.Problems](err)
		i := slices.IndexFunc(problems, func(p clusterfile.Problem) bool { return p.Field == "flannel.etcdEndpoints" })
		if i < 0 {
			return file, external.notes, err
		}
		// Endpoints that no cluster could use are probably meant for another program.
		base.notes = append(base.notes, fmt.Sprintf("%s in this environment is not used, because %s.", variable, problems[i].Cause))
	}
	file, err := clusterfile.ResolveNew(base.documents, doc)
	return file, base.notes, err
}

// defaults are the documents that a new cluster's file overrides. Adding to a copy leaves the original as it is.
type defaults struct {
	file      clusterfile.Document
	documents []clusterfile.Document
	notes     []string
}

func (d *defaults) add(doc clusterfile.Document, notes ...string) {
	d.documents, d.notes = append(slices.Clip(d.documents), doc), slices.Concat(d.notes, notes)
}

func (d *defaults) setFlannel(key, variable, value string) {
	if value != "" && d.file.Peek("flannel."+key) == "" {
		d.add(clusterfile.Setting("$"+variable, "flannel."+key, value), fmt.Sprintf("flannel.%s is %s, from the environment.", key, value))
	}
}

// Variable reads an environment variable by its name or, with a warning, by its old name.
func Variable(getenv func(string) string, name, old string) (value string, warnings []string) {
	if value = strings.TrimSpace(getenv(name)); value == "" && strings.TrimSpace(getenv(old)) != "" {
		return strings.TrimSpace(getenv(old)), []string{fmt.Sprintf("%s is an old name. Rename it to %s.", old, name)}
	}
	return value, nil
}

// WarningsOf returns the warnings about a file, including those about insecure settings.
func WarningsOf(file *clusterfile.Resolved) (warnings []string) {
	for _, warning := range file.Warnings {
		warnings = append(warnings, warning.String())
	}
	return append(warnings, kubeadm.SecurityWarnings(file.Cluster)...)
}

// DirOf returns the directory at which a file's relative paths start.
func DirOf(doc clusterfile.Document) string {
	dir, _ := filepath.Abs(filepath.Dir(doc.File)) // With no working directory, no relative path has been read.
	return dir
}
