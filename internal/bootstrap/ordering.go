package bootstrap

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// edge says that one unit starts after another.
type edge struct {
	later, earlier string
	// cause is the setting that creates the edge.
	cause setting
	// implied is set unless that setting is an After= or a Before=.
	implied bool
}

// ordering holds the edges, by the later unit.
type ordering map[string][]edge

func (o ordering) add(e edge) {
	if e.later != e.earlier {
		o[e.later] = append(o[e.later], e)
	}
}

// stockOrdering returns the boot order that all supported images share.
func stockOrdering() ordering {
	o := ordering{}
	for _, chain := range []string{
		"local-fs-pre.target local-fs.target systemd-tmpfiles-setup.service sysinit.target basic.target multi-user.target graphical.target",
		"sysinit.target sockets.target basic.target",
		"sysinit.target paths.target basic.target",
		"network-pre.target network.target network-online.target cloud-config.service cloud-final.service",
		"multi-user.target cloud-final.service cloud-init.target",
	} {
		units := strings.Fields(chain)
		for i := range units[1:] {
			o.add(edge{later: units[i+1], earlier: units[i]})
		}
	}
	return o
}

// hasDefaults reports whether systemd gives the unit the usual order of its type.
func (u unitFiles) hasDefaults(name string) bool {
	has := true
	for _, s := range u.of(name) {
		if s.section == "Unit" && s.name == "DefaultDependencies" {
			has = !slices.Contains([]string{"no", "n", "false", "f", "off", "0"}, strings.ToLower(s.value))
		}
	}
	return has
}

// names lists the units that have files, and the template instances that any setting refers to.
func (u unitFiles) names(enabled []string) []string {
	names := slices.Concat(slices.Collect(maps.Keys(u.settings)), enabled)
	for _, settings := range u.settings {
		for _, s := range settings {
			if s.section == "Unit" {
				names = append(names, slices.DeleteFunc(strings.Fields(s.value), func(word string) bool { return u.file(word).Path == "" })...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (u unitFiles) ordering(enabled []string) ordering {
	o := stockOrdering()
	var wanted []edge
	for _, name := range u.names(enabled) {
		u.addDefaults(o, name)
		for _, s := range u.of(name) {
			for other := range strings.FieldsSeq(s.value) {
				switch key := s.section + "." + s.name; {
				case key == "Unit.After":
					o.add(edge{name, other, s, false})
				case key == "Unit.Before":
					o.add(edge{other, name, s, false})
				case key == "Unit.Wants", key == "Unit.Requires":
					wanted = append(wanted, edge{name, other, s, true})
				case (key == "Install.WantedBy" || key == "Install.RequiredBy") && slices.Contains(enabled, name):
					wanted = append(wanted, edge{other, name, s, true})
				}
			}
		}
	}
	// A target starts after the units that it wants, unless such a unit declares the opposite order.
	for _, e := range wanted {
		opposed := slices.ContainsFunc(o[e.earlier], func(other edge) bool { return other.earlier == e.later })
		if path.Ext(e.later) == ".target" && !opposed && u.file(e.earlier).Path != "" && u.hasDefaults(e.earlier) && u.hasDefaults(e.later) {
			o.add(e)
		}
	}
	return o
}

// addDefaults adds the default dependencies of the unit's type. It skips the image's own units, whose settings are unknown.
func (u unitFiles) addDefaults(o ordering, name string) {
	f, kind := u.file(name), path.Ext(name)
	if f.Path == "" || !u.hasDefaults(name) {
		return
	}
	cause := setting{origin: f.Origin, lenient: f.Lenient}
	switch kind {
	case ".service":
		o.add(edge{name, "basic.target", cause, true})
	case ".socket", ".timer", ".path":
		o.add(edge{name, "sysinit.target", cause, true})
		o.add(edge{kind[1:] + "s.target", name, cause, true})
		started := strings.TrimSuffix(name, kind) + ".service"
		for _, s := range u.of(name) {
			if s.name == "Unit" || s.name == "Service" {
				started = s.value
			}
		}
		o.add(edge{started, name, cause, true})
	}
}

// path returns the shortest chain of edges from a unit to one that it starts after, or nil.
func (o ordering) path(from, to string) []edge {
	reachedBy := map[string]*edge{from: nil}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for i, e := range o[queue[0]] {
			if _, seen := reachedBy[e.earlier]; !seen {
				reachedBy[e.earlier], queue = &o[queue[0]][i], append(queue, e.earlier)
			}
		}
	}
	var way []edge
	for e := reachedBy[to]; e != nil; e = reachedBy[e.later] {
		way = append(way, *e)
	}
	slices.Reverse(way)
	return way
}

// hasCycle visits each edge once, whereas naming the cycles takes a search for each edge.
func (o ordering) hasCycle() bool {
	onPath := make(map[string]bool, len(o))
	var visit func(unit string) bool
	visit = func(unit string) bool {
		if open, seen := onPath[unit]; seen {
			return open
		}
		onPath[unit] = true
		found := slices.ContainsFunc(o[unit], func(e edge) bool { return visit(e.earlier) })
		onPath[unit] = false
		return found
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(o)), visit)
}

// blame ranks the edges of a cycle. The rank is lowest for the edge that is most likely the user's mistake.
func (e edge) blame() (rank int) {
	if e.cause.origin == "" {
		rank += 4
	}
	if e.cause.lenient {
		rank += 2
	}
	if e.implied {
		rank++
	}
	return rank
}

// cycles finds ordering cycles. systemd would break each by not starting an arbitrary one of its units.
func (u unitFiles) cycles(enabled []string) (found []Finding) {
	o := u.ordering(enabled)
	if !o.hasCycle() {
		return nil
	}
	var edges []edge
	for _, name := range slices.Sorted(maps.Keys(o)) {
		edges = append(edges, o[name]...)
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Compare(a.blame(), b.blame()) })
	for _, e := range edges {
		back := o.path(e.earlier, e.later)
		if back == nil {
			continue
		}
		found = append(found, cycleFinding(e, back))
		// Without this edge, the rest of the cycle is not reported again.
		o[e.later] = slices.DeleteFunc(o[e.later], func(other edge) bool { return other == e })
	}
	return found
}

func cycleFinding(e edge, back []edge) Finding {
	chain := []string{e.earlier}
	for _, step := range back {
		chain = append(chain, step.earlier)
	}
	fix := "Take one of these out of After= or Before=."
	switch {
	case slices.Contains(chain, "cloud-final.service"):
		fix = "Leave out cloud-final.service and cloud-init.target: they come after multi-user.target, which waits for what it wants."
	case slices.Contains(chain, "sysinit.target") || slices.Contains(chain, "basic.target"):
		fix += " A unit that must start early in the boot needs DefaultDependencies=no."
	case slices.Contains(chain, "multi-user.target"):
		fix += " A target waits for the units that it wants."
	}
	return Finding{
		Origin: e.cause.origin, InContent: true, Warning: e.cause.lenient, Fix: fix,
		Cause: "there is an ordering cycle: " + e.later + " comes after " + strings.Join(chain, ", which comes after "),
	}
}
