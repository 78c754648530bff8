package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Apply plans making a cluster what the file says.
func Apply(ctx context.Context, env Env, target Target, doc spec.Document, pace Pace) (*Operation, error) {
	name := doc.Peek("name")
	if name == "" {
		_, _, err := env.resolveNew(doc, nil)
		return nil, err
	}
	if env.Cloud == "" && len(onCloud(env, name, doc.Peek("cloud"))) > 0 {
		env.Cloud = doc.Peek("cloud")
	}
	target.Cluster = cmp.Or(target.Cluster, name)
	return beginChange(ctx, env, "apply", target, func(c *change) error {
		c.pace = pace
		file, err := c.resolve(ctx, doc)
		if err != nil {
			return err
		}
		if err := c.take(ctx, &checked{file: file, folder: folderOf(doc), changing: true, rereads: true}); err != nil {
			return err
		}
		if _, err := c.examine(ctx, true); err != nil {
			return err
		}
		return c.reconcile(ctx)
	})
}

// onCloud lists the clusters of a name that were made by a clouds.yaml entry. A colleague's entry may be called otherwise.
func onCloud(env Env, name, entry string) []*state.Store {
	known, _ := env.Home.List(name) // Open reports what cannot be read.
	return filter(known, func(c state.Cluster) bool { return c.Cloud.Entry == entry })
}

// resolve lays a file over the cluster's frozen defaults, or over newer ones if it asks for another version.
func (c *change) resolve(ctx context.Context, doc spec.Document) (*spec.Resolved, error) {
	record := c.store.Cluster()
	file, err := resolveFor(record, doc)
	if err != nil || file.Version == record.Spec.Version {
		return file, err
	}
	defaults, err := c.defaultsFor(ctx, file.Version)
	if err != nil {
		return nil, err
	}
	record.Defaults = defaults
	return resolveFor(record, doc)
}

// take checks what a new file changes, tells that, and makes the file the cluster's.
func (c *change) take(ctx context.Context, wanted *checked) error {
	record, file := c.store.Cluster(), wanted.file
	fields, err := spec.Changes(record.Spec, file.Cluster)
	if err != nil {
		return err
	}
	problems := skewProblems(record.Nodes(), file)
	for _, field := range fields {
		if why := fixedFor(field); why != "" {
			problems = append(problems, file.Problem(field, "this cannot change in a cluster that exists, as "+why, "Put the value back; `kcl config` prints it."))
		}
	}
	if len(problems) > 0 {
		return failure.New(failure.Refused, "%w", problems)
	}
	if err := c.refuseLockOut(ctx, file); err != nil {
		return err
	}
	for _, d := range spec.Diff(record.Spec, file.Cluster) {
		c.tell(changeOf(d))
	}
	if err := c.adopt(ctx, wanted); err != nil {
		return err
	}
	c.tellLocalFiles(record.Local)
	if choices := c.store.Cluster().Choices; choices.Endpoint != record.Choices.Endpoint {
		describeEndpoint(c.Operation, choices)
	}
	return c.store.Update(func(record *state.Cluster) { record.Defaults = file.Defaults })
}

func changeOf(d spec.Difference) Change {
	switch {
	case d.Old == "":
		return Change{Sign: Adds, Subject: d.Field, Text: d.New}
	case d.New == "":
		return Change{Sign: Removes, Subject: d.Field, Text: d.Old}
	}
	return Change{Sign: Alters, Subject: d.Field, Text: d.Old + " → " + d.New}
}

func (c *change) tellLocalFiles(before map[string]state.LocalFile) {
	now := c.store.Cluster().Local
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if old, known := before[key]; known && old.SHA256 != now[key].SHA256 {
			c.tell(Change{Sign: Alters, Subject: key, Text: "its content has changed"})
		}
	}
}

// fixedFor says why a field cannot change, or is empty if it can.
func fixedFor(field string) string {
	under := isUnder(field)
	switch {
	case under("name"):
		return "the file would be another cluster's"
	case under("engine"):
		return "one engine cannot take over what the other runs"
	case under("identity"):
		return "the add-ons hold the credential, which `kcl rotate credential` replaces"
	case under("antiAffinity"):
		return "a server cannot join or leave a server group"
	case under("flannel"):
		return "every pod has an address from it"
	case under("network") && !under("network.ntp"):
		return "the nodes' ports, routes and certificates are made from it"
	}
	return ""
}
