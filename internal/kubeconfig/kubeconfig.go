// Package kubeconfig adds a cluster to the user's kubeconfig files, and removes it again. It follows kubectl's rules for
// lists of files and for locking, and leaves all that kcl did not add as it is, comments included.
package kubeconfig

import (
	"context"
	"encoding/base64"
	"slices"

	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/kcl/internal/failure"
)

// Merged is the result of a merge.
type Merged struct {
	// Context is the new current context, and File is the file that records it.
	Context, File string
	// Changed lists the absolute paths of the files that were written.
	Changed []string
}

// Merge adds or renews a cluster's entries in a list of files, and makes its context the current one. The entries are
// those that build returns for a name. That is the given name, with the cluster's ID added if the name is taken.
func Merge(ctx context.Context, paths []string, owner Owner, name string, build func(name string) *clientapi.Config) (Merged, error) {
	all, unlock, err := lockAndRead(ctx, paths)
	if err != nil {
		return Merged{}, err
	}
	defer unlock()
	wanted, err := all.chooseEntries(owner, build(name), build(name+"-"+owner.ID))
	if err != nil {
		return Merged{}, err
	}
	all.add(owner, wanted)
	all.defaultFile().setCurrentContext(wanted.CurrentContext)
	changed, err := all.save()
	return Merged{Context: wanted.CurrentContext, File: all.defaultFile().path, Changed: changed}, err
}

// chooseEntries keeps the name that the cluster has already, and otherwise takes the first that is free.
func (all files) chooseEntries(owner Owner, plain, unique *clientapi.Config) (*clientapi.Config, error) {
	switch {
	case all.defining(clusters, unique.CurrentContext) != nil && all.mayWrite(owner, unique):
		return unique, nil
	case all.mayWrite(owner, plain):
		return plain, nil
	case all.mayWrite(owner, unique):
		return unique, nil
	}
	return nil, failure.New(failure.Refused, "your kubeconfig has entries named %s and %s that are not this cluster's, and is unchanged", plain.CurrentContext, unique.CurrentContext).
		WithFix("Rename or remove one of them, or write a new file: `kcl kubeconfig > FILE`.")
}

// mayWrite reports whether writing the entries would leave every other cluster's entries pointing where they do.
func (all files) mayWrite(owner Owner, wanted *clientapi.Config) bool {
	for _, kind := range sections() {
		for _, name := range kind.names(wanted) {
			defined := false
			for _, f := range all {
				if kind.has(f.config, name) {
					if defined = true; !owner.owns(all, f, kind, name) {
						return false
					}
				}
			}
			// A context whose cluster or user was removed must not come to mean this cluster.
			if !defined && len(all.foreignContextsUsing(owner, kind, name)) > 0 {
				return false
			}
		}
	}
	return true
}

func (all files) foreignContextsUsing(owner Owner, kind section, name string) (found []string) {
	for _, f := range all {
		for _, contextName := range contexts.names(f.config) {
			c := f.config.Contexts[contextName]
			if (kind == clusters && c.Cluster == name || kind == users && c.AuthInfo == name) && !owner.owns(all, f, contexts, contextName) {
				found = append(found, contextName)
			}
		}
	}
	return found
}

// add sets the fields that are kcl's. As in kubectl, an entry is changed in the first file that defines it.
func (all files) add(owner Owner, wanted *clientapi.Config) {
	encode := base64.StdEncoding.EncodeToString
	open := func(kind section, name string) entry {
		f := all.defining(kind, name)
		if f == nil {
			f = all.defaultFile()
		}
		return f.entry(kind, name, owner.ID)
	}
	for _, name := range clusters.names(wanted) {
		e, cluster := open(clusters, name), wanted.Clusters[name]
		e.set("server", cluster.Server)
		// kubectl refuses the CA's data beside either of these.
		if e.get("certificate-authority") == "" && e.get("insecure-skip-tls-verify") != "true" {
			e.set("certificate-authority-data", encode(cluster.CertificateAuthorityData))
		}
	}
	for _, name := range users.names(wanted) {
		e, user := open(users, name), wanted.AuthInfos[name]
		e.unset("client-certificate", "client-key")
		e.set("client-certificate-data", encode(user.ClientCertificateData))
		e.set("client-key-data", encode(user.ClientKeyData))
	}
	for _, name := range contexts.names(wanted) {
		e, c := open(contexts, name), wanted.Contexts[name]
		e.set("cluster", c.Cluster)
		if e.get("user") == "" {
			e.set("user", c.AuthInfo)
		}
	}
}

// Removal is what Remove did to one file.
type Removal struct {
	File string
	// Dangling lists the user's own contexts that refer to a removed entry.
	Dangling []string
	// Err says why the file is unchanged.
	Err error
}

// FilesWith lists the files that Remove would change.
func FilesWith(paths []string, owner Owner) (found []string) {
	all := readLeniently(paths)
	for _, f := range all {
		if f.removeCluster(all, owner); f.edited {
			found = append(found, f.path)
		}
	}
	return found
}

// Remove takes the entries that kcl added for a cluster out of each file, and unsets a current context that was one
// of them. It neither locks nor writes a file that has none, and skips those that are not valid.
func Remove(ctx context.Context, paths []string, owner Owner) (removals []Removal) {
	before := readLeniently(paths)
	for _, path := range FilesWith(paths, owner) {
		removal := Removal{File: path}
		locked, unlock, err := lockAndRead(ctx, []string{path})
		if err == nil {
			removal.Dangling = locked[0].removeCluster(before, owner)
			_, err = locked.save()
			unlock()
		}
		removal.Err = err
		removals = append(removals, removal)
	}
	return removals
}

// removeCluster returns the file's other contexts that used a removed entry.
func (f *file) removeCluster(all files, owner Owner) (dangling []string) {
	for _, kind := range sections() {
		for _, name := range kind.names(f.config) {
			if owner.owns(all, f, kind, name) {
				f.remove(kind, name)
				dangling = append(dangling, files{f}.foreignContextsUsing(owner, kind, name)...)
			}
		}
	}
	if current := f.config.CurrentContext; owner.owns(all, all.seenFrom(f, contexts, current), contexts, current) {
		f.setCurrentContext("")
	}
	slices.Sort(dangling)
	return slices.Compact(dangling)
}
