package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/failure"
)

const (
	// Holders is the number of workers that hold copies, if the cluster has that many.
	Holders = 2
	// ListTimeout is how long a location has to say what it holds.
	ListTimeout = 20 * time.Second
	listsAtOnce = 32
)

// Location is a place that holds snapshots.
type Location interface {
	Name() string
	List(ctx context.Context) ([]Stored, error)
	// Read streams the archive of a snapshot that List returned.
	Read(ctx context.Context, s Stored, use func(io.Reader) error) error
}

// Sender is a Location that can copy its snapshots straight to the holders.
type Sender interface {
	Location
	Send(ctx context.Context, name string) error
}

// Holder is a Location that accepts sealed copies.
type Holder interface {
	Location
	Store(ctx context.Context, name string, size int64, sealed io.Reader) error
}

// Listing is what a location holds, or why that is not known.
type Listing struct {
	Location
	Stored []Stored
	Err    error
}

// ListAll asks the locations concurrently, and gives each one the timeout.
func ListAll(ctx context.Context, timeout time.Duration, locations []Location) []Listing {
	listings := make([]Listing, len(locations))
	var group errgroup.Group
	group.SetLimit(listsAtOnce)
	for i, location := range locations {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			listings[i].Location = location
			listings[i].Err = failure.Guarded(func() (err error) {
				listings[i].Stored, err = location.List(ctx)
				return err
			})()
			return nil
		})
	}
	_ = group.Wait() // The errors are in the listings.
	return listings
}

// IsUnusable reports whether an error from reading a copy is the fault of that copy, so that it is right to use another. After any
// other error, the copy may still be intact.
func IsUnusable(err error) bool {
	return err != nil && !failure.IsCausedBy(err, failure.Transient) && !errors.Is(err, ErrLocalDisk) &&
		!errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
}

// Replication copies the essential snapshots to where they outlive the control plane, and any worker that is being removed.
// Each goes to every holder. One that fewer than two holders have is also kept on the user's machine.
type Replication struct {
	// Sources are the control-plane nodes, and the workers that are being removed.
	Sources []Location
	Holders []Holder
	Local   Local
}

// Outcome is the result of a Replication.
type Outcome struct {
	// Locations names the holders of the newest snapshot.
	Locations []string
	// Unreachable names the locations that gave no list.
	Unreachable []string
	// Problems says what was skipped, and why.
	Problems []string
}

// replicator is the state of one run of a Replication.
type replicator struct {
	Replication
	Outcome
	// found holds each snapshot's copies, by its name and then by the name of their location.
	found map[string]map[string]Stored
	// readable lists the locations that answered, the most trusted first.
	readable []Location
}

// Run skips a node that is down and a copy that is damaged. It fails if a snapshot that could be read was not kept anywhere.
func (r Replication) Run(ctx context.Context) (Outcome, error) {
	run := &replicator{Replication: r, found: map[string]map[string]Stored{}}
	run.listLocations(ctx)
	done := map[string]bool{}
	for ctx.Err() == nil {
		// A snapshot that turns out to be unusable gives its place to an older one.
		wanted := slices.DeleteFunc(essential(slices.Collect(maps.Keys(run.found))), func(name string) bool { return done[name] })
		if len(wanted) == 0 {
			return run.Outcome, r.Local.prune(ctx)
		}
		locations, err := run.replicate(ctx, wanted[0])
		if err != nil {
			return run.Outcome, err
		}
		if done[wanted[0]] = true; locations == nil {
			delete(run.found, wanted[0])
		} else if run.Locations == nil {
			run.Locations = locations
		}
	}
	return run.Outcome, ctx.Err()
}

func (r *replicator) listLocations(ctx context.Context) {
	locations := append([]Location{r.Local}, r.Sources...)
	for _, holder := range r.Holders {
		locations = append(locations, holder)
	}
	for _, listing := range ListAll(ctx, ListTimeout, locations) {
		if listing.Err != nil {
			r.Unreachable = append(r.Unreachable, listing.Name())
			r.Problems = append(r.Problems, fmt.Sprintf("%s did not answer: %v", listing.Name(), listing.Err))
			r.Holders = slices.DeleteFunc(slices.Clone(r.Holders), func(h Holder) bool { return h.Name() == listing.Name() })
			continue
		}
		r.readable = append(r.readable, listing.Location)
		for _, s := range listing.Stored {
			if r.found[s.Name] == nil {
				r.found[s.Name] = map[string]Stored{}
			}
			r.found[s.Name][listing.Name()] = s
		}
	}
}

func (r *replicator) has(location Location, name string) bool {
	_, found := r.found[name][location.Name()]
	return found
}

func (r *replicator) holdersWith(name string) (names []string) {
	for _, holder := range r.Holders {
		if r.has(holder, name) {
			names = append(names, holder.Name())
		}
	}
	return names
}

// replicate returns where the snapshot is now kept, or nil if it has no usable copy.
func (r *replicator) replicate(ctx context.Context, name string) ([]string, error) {
	if len(r.holdersWith(name)) < len(r.Holders) {
		r.send(ctx, name)
	}
	if holders := r.holdersWith(name); len(holders) >= Holders {
		return holders, nil
	}
	if usable, err := r.keepLocally(ctx, name); err != nil || !usable {
		return nil, err
	}
	for _, holder := range r.Holders {
		if r.has(holder, name) {
			continue
		}
		err := r.Local.withFile(name, func(file *os.File, size int64) error { return holder.Store(ctx, name, size, file) })
		if err != nil {
			r.Problems = append(r.Problems, fmt.Sprintf("%s did not store a copy: %v", holder.Name(), err))
		} else {
			r.found[name][holder.Name()] = Stored{Name: name}
		}
	}
	return append(r.holdersWith(name), LocalName), nil
}

// send asks a control-plane node that has the snapshot to copy it, so that it need not pass through the user's connection.
func (r *replicator) send(ctx context.Context, name string) {
	for _, source := range r.readable {
		sender, sends := source.(Sender)
		if !sends || !r.has(sender, name) {
			continue
		}
		if err := sender.Send(ctx, name); err != nil {
			r.Problems = append(r.Problems, fmt.Sprintf("%s could not send every copy: %v", sender.Name(), err))
		}
		// The holders are asked, because the sender may have reached only some of them.
		for _, holder := range r.Holders {
			listing := ListAll(ctx, ListTimeout, []Location{holder})[0]
			if i := slices.IndexFunc(listing.Stored, func(s Stored) bool { return s.Name == name }); i >= 0 {
				r.found[name][holder.Name()] = listing.Stored[i]
			}
		}
		return
	}
}

// keepLocally makes sure that the user's machine has an intact copy, and reports whether any location had one.
func (r *replicator) keepLocally(ctx context.Context, name string) (usable bool, _ error) {
	for _, location := range r.readable {
		if !r.has(location, name) {
			continue
		}
		keep := func(archive io.Reader) error { return r.Local.Add(name, archive) }
		if location.Name() == LocalName {
			keep = func(io.Reader) error { return nil }
		}
		err := location.Read(ctx, r.found[name][location.Name()], keep)
		if !IsUnusable(err) {
			return err == nil, err
		}
		r.Problems = append(r.Problems, fmt.Sprintf("a copy on %s was skipped: %v", location.Name(), err))
		delete(r.found[name], location.Name())
		if location.Name() == LocalName {
			// It must not count as a newer copy when the old ones are pruned.
			os.Remove(r.Local.path(name))
		}
	}
	return false, nil
}
