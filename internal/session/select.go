package session

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// ClusterVariable is the environment variable that selects a cluster, unless -c is given.
const ClusterVariable = "KCL_CLUSTER"

// SelectorKind says what the value of a selector may be.
type SelectorKind int

// The kinds of selector.
const (
	ByNameOrID SelectorKind = iota
	ByName
	ByID
)

// Selector is one thing that the user said about which cluster is meant.
type Selector struct {
	// Source says where the value came from, such as "-c" or "KCL_CLUSTER".
	Source, Value string
	Kind          SelectorKind
}

func (s Selector) String() string { return s.Value + " (from " + s.Source + ")" }

// Selecting returns the environment with more selectors. An empty one is ignored.
func (e Env) Selecting(selectors ...Selector) Env {
	e.Selectors = slices.Concat(e.Selectors, selectors)
	return e
}

// Selection is what all selectors together say.
type Selection struct {
	// Name and ID are empty if no selector gives them, and no state does.
	Name, ID Selector
	// Store is the one state that satisfies every selector, or nil.
	Store *state.Store
	// Candidates are the states that have the name and the ID, on any cloud.
	Candidates []*state.Store
	all        []*state.Store
}

// Resolve is the one function that decides which cluster a command is for. It reads the local states and clouds.yaml,
// and makes no request. It fails if selectors disagree, or match several clusters. If they match none, the store is nil.
func (e Env) Resolve() (s Selection, err error) {
	var unreadable error
	s.all, unreadable = e.Home.List("")
	if s.Name, s.ID, err = agree(e.Selectors, s.all); err != nil {
		return s, err
	}
	s.Candidates = filter(s.all, func(c state.Cluster) bool { return s.Fits(c.Name, c.ID) })
	// A state that cannot be read may be the one that is meant.
	if unreadable != nil && (s.ID.Value == "" || len(s.Candidates) == 0) {
		if _, err := e.Home.List(s.Name.Value); err != nil {
			return s, err
		}
	}
	found := filter(s.Candidates, func(c state.Cluster) bool { return e.AllowsBinding(c.Cloud) })
	if len(found) > 1 {
		return s, failure.New(failure.BadInput, "several clusters match, and nothing was changed").WithCode(failure.CodeAmbiguousCluster).
			WithFix("Pass -c with the ID, or a name that only one cluster has: %s.", describeClusters(found))
	}
	if len(found) == 1 {
		s.Store = found[0]
	}
	return s, nil
}

// Fits reports whether a cluster has the selected name and ID.
func (s Selection) Fits(name, id string) bool {
	return cmp.Or(s.Name.Value, name) == name && cmp.Or(s.ID.Value, id) == id
}

// agree reduces the selectors to one name and one ID.
func agree(selectors []Selector, known []*state.Store) (name, id Selector, err error) {
	for _, s := range selectors {
		slot := &name
		if isID(s, selectors, known) {
			slot = &id
		}
		switch {
		case s.Value == "":
		case slot.Value == "":
			*slot = s
		case slot.Value != s.Value:
			return name, id, disagreement(*slot, s)
		}
	}
	for _, store := range known {
		if c := store.Cluster(); c.ID == id.Value {
			if name.Value != "" && name.Value != c.Name {
				id.Source += ", the ID of cluster " + c.Name
				return name, id, disagreement(name, id)
			}
			name = cmp.Or(name, Selector{Source: id.Source, Value: c.Name, Kind: ByName})
		}
	}
	return name, id, nil
}

// isID decides by the form of a value, unless the value is known to be a name.
func isID(s Selector, selectors []Selector, known []*state.Store) bool {
	if s.Kind != ByNameOrID {
		return s.Kind == ByID
	}
	isName := anyOf(known, func(c state.Cluster) bool { return c.Name == s.Value }) ||
		slices.ContainsFunc(selectors, func(other Selector) bool { return other.Kind == ByName && other.Value == s.Value })
	return !isName && clusterIDForm.MatchString(s.Value)
}

var clusterIDForm = regexp.MustCompile(`^[0-9a-f]{16}$`)

func disagreement(a, b Selector) error {
	fix := "Remove the one that you do not want."
	if strings.HasPrefix(a.Source, ClusterVariable) || strings.HasPrefix(b.Source, ClusterVariable) {
		fix = "Unset " + ClusterVariable + ", or override it with -c."
	}
	return failure.New(failure.BadInput, "%s and %s select different clusters, and nothing was changed", a, b).WithCode(failure.CodeAmbiguousCluster).WithFix("%s", fix)
}

// SelectorsOfNodes returns a selector for each node that is given by its server's name, such as demo-node-0.
func SelectorsOfNodes(nodes []string) (selectors []Selector) {
	for _, node := range nodes {
		if i := strings.LastIndex(node, "-node-"); i > 0 {
			selectors = append(selectors, Selector{Source: "the server name " + node, Value: node[:i], Kind: ByName})
		}
	}
	return selectors
}

// SelectingFile returns the environment with the cluster and the cloud that a cluster file names.
func (e Env) SelectingFile(doc clusterfile.Document) (Env, error) {
	name := doc.Peek("name")
	return e.Selecting(Selector{Source: doc.File, Value: name, Kind: ByName}).withFileCloud(name, Selector{Source: doc.File, Value: doc.Peek("cloud")})
}

// LogSelected shows, with --debug, which cluster a command selected.
func (e Env) LogSelected(name, id string) {
	if e.Log != nil {
		e.Log.Debug("selected a cluster", "name", name, "id", id)
	}
}

func filter(stores []*state.Store, keep func(state.Cluster) bool) []*state.Store {
	return slices.DeleteFunc(slices.Clone(stores), func(s *state.Store) bool { return !keep(s.Cluster()) })
}

func anyOf(stores []*state.Store, match func(state.Cluster) bool) bool {
	return len(filter(stores, match)) > 0
}

// NoState explains a selection that matches no local state.
func (e Env) NoState(s Selection) error {
	wanted := cmp.Or(s.ID.Value, s.Name.Value)
	switch {
	case len(s.all) == 0:
		return failure.New(failure.BadInput, "there is no cluster on this machine").WithCode(failure.CodeNoSuchCluster).
			WithFix("%s Otherwise check KCL_HOME, or create a cluster with `kcl create -f FILE`.", HowToGetState(s.Name.Value))
	case len(s.Candidates) == 0:
		var choices []string
		for _, store := range s.all {
			c := store.Cluster()
			if s.ID.Value != "" {
				c.Name = c.ID
			}
			if !slices.Contains(choices, c.Name) {
				choices = append(choices, c.Name)
			}
		}
		return failure.New(failure.BadInput, "there is no cluster %q on this machine", wanted).WithCode(failure.CodeNoSuchCluster).WithFix("%s %s", spec.Suggest(wanted, choices), HowToGetState(s.Name.Value))
	}
	return e.notOnChosenCloud(s.Candidates)
}

// HowToGetState is the advice for a cluster that exists, and whose state is somewhere else.
func HowToGetState(name string) string {
	return fmt.Sprintf("To work on an existing cluster, such as a colleague's, get its state with `kcl import FILE` or `kcl recover %s`.", cmp.Or(name, "NAME"))
}

func (e Env) notOnChosenCloud(candidates []*state.Store) error {
	cloud, region := e.ChosenCloud(), e.ChosenRegion()
	if cloud.Value != "" && !anyOf(candidates, func(c state.Cluster) bool { return c.Cloud.Entry == cloud.Value }) {
		// A mistyped entry is the better explanation.
		if _, _, err := e.Entry("", nil); err != nil {
			return err
		}
	}
	var chosen []string
	if cloud.Value != "" {
		chosen = append(chosen, "on cloud "+cloud.String())
	}
	if region.Value != "" {
		chosen = append(chosen, "in region "+region.String())
	}
	fix := "The clusters are: " + describeClusters(candidates) + "."
	if binding := candidates[0].Cluster().Cloud; len(candidates) == 1 {
		fix = fmt.Sprintf("To work on %s, pass `--os-cloud %s --os-region-name %s`.", describeClusters(candidates), binding.Entry, binding.Region)
	}
	return failure.New(failure.Refused, "no such cluster is %s, and nothing was changed", strings.Join(chosen, " ")).WithCode(failure.CodeNoSuchCluster).WithFix("%s", fix)
}

func describeClusters(stores []*state.Store) string {
	var all []string
	for _, store := range stores {
		c := store.Cluster()
		all = append(all, fmt.Sprintf("%s (ID %s, on %s, %s)", c.Name, c.ID, c.Cloud.Entry, c.Cloud.Region))
	}
	return strings.Join(all, ", ")
}
