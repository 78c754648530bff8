package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
)

// setupProgress describes, in the user's terms, a wait for the units that set a node up.
type setupProgress struct {
	// latest and previous are the last two measurements of the downloads. Their difference gives the rate.
	latest, previous downloadSample
}

// downloadSample holds the bytes that each component had received at one moment.
type downloadSample struct {
	at    time.Time
	sizes map[string]int64
}

func (p *setupProgress) record(sizes map[string]int64, at time.Time) {
	p.previous, p.latest = p.latest, downloadSample{at: at, sizes: sizes}
}

// wait names all the awaited units in its reason. Its progress leaves out those that are still queued behind others.
func (p *setupProgress) wait(awaited []UnitState) engine.Verdict {
	running := slices.DeleteFunc(slices.Clone(awaited), func(u UnitState) bool { return u.ActiveState != "activating" })
	return engine.Wait("%s", setupWorkOf(awaited).reason()).WithProgress(p.activity(setupWorkOf(running)))
}

// activity reads like "downloading etcd (12.0 MiB, 3.1 MiB/s), installing OS packages".
func (p *setupProgress) activity(w setupWork) string {
	const mostNamed = 2
	var parts []string
	if len(w.components) > mostNamed {
		parts = append(parts, fmt.Sprintf("downloading %d components%s", len(w.components), p.figures(w.components)))
	} else if len(w.components) > 0 {
		parts = append(parts, "downloading "+strings.Join(w.components, " and ")+p.figures(w.components))
	}
	if w.packages {
		parts = append(parts, "installing OS packages")
	}
	if w.prepares {
		parts = append(parts, "preparing the host")
	}
	if len(w.services) > 0 {
		parts = append(parts, "starting "+summary(w.services))
	}
	return strings.Join(parts, ", ")
}

// figures adds up the bytes and the rates of the components, as far as they have been measured.
func (p *setupProgress) figures(components []string) string {
	var total, gained int64
	measured, compared := false, false
	for _, component := range components {
		size, found := p.latest.sizes[component]
		total, measured = total+size, measured || found
		// A size that has shrunk belongs to another file, or to a download that has started over.
		if before, foundBefore := p.previous.sizes[component]; found && foundBefore && size >= before {
			gained, compared = gained+size-before, true
		}
	}
	switch seconds := p.latest.at.Sub(p.previous.at).Seconds(); {
	case !measured:
		return ""
	case compared && seconds > 0:
		return fmt.Sprintf(" (%s, %s/s)", diskimage.FormatSize(total), diskimage.FormatSize(int64(float64(gained)/seconds)))
	}
	return " (" + diskimage.FormatSize(total) + ")"
}

// setupWork is what a list of units does.
type setupWork struct {
	// components are downloaded, and services are all the other units that are started.
	components, services []string
	packages, prepares   bool
}

func setupWorkOf(units []UnitState) (w setupWork) {
	for _, u := range units {
		switch component, downloads := install.ComponentOfUnit(u.Name); {
		case downloads:
			w.components = append(w.components, component)
		case u.Name == install.PackagesUnit:
			w.packages = true
		case u.Name == install.PrepareUnit:
			w.prepares = true
		default:
			w.services = append(w.services, strings.TrimSuffix(u.Name, ".service"))
		}
	}
	return w
}

// reason names the work in words that follow "waiting for".
func (w setupWork) reason() string {
	var parts []string
	if w.prepares {
		parts = append(parts, "the host to be prepared")
	}
	if len(w.components) > 0 {
		parts = append(parts, summary(w.components)+" to be downloaded")
	}
	if w.packages {
		parts = append(parts, "OS packages to be installed")
	}
	if len(w.services) > 0 {
		parts = append(parts, summary(w.services)+" to start")
	}
	return strings.Join(parts, ", and for ")
}
