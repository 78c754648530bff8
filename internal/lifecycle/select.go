package lifecycle

import (
	"cmp"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// selectByFile adds the name and the cloud of a cluster file to the selectors.
func selectByFile(env Env, target Target, doc spec.Document) (Env, Target, error) {
	name := doc.Peek("name")
	if name == "" {
		_, _, err := env.resolveNew(doc, nil)
		return env, target, err
	}
	if env.Cloud == "" && len(onCloud(env, name, doc.Peek("cloud"))) > 0 {
		env.Cloud = doc.Peek("cloud")
	}
	target.Cluster = cmp.Or(target.Cluster, name)
	return env, target, nil
}

// onCloud lists the clusters of a name that were made by a clouds.yaml entry. A colleague's entry may be called otherwise.
func onCloud(env Env, name, entry string) []*state.Store {
	known, _ := env.Home.List(name) // Open reports what cannot be read.
	return filter(known, func(c state.Cluster) bool { return c.Cloud.Entry == entry })
}
