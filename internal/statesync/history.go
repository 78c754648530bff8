package statesync

import (
	"context"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/history"
	"example.com/kcl/internal/parallel"
)

const historyTimeout = 4 * time.Second

// ReadHistory merges the history on this machine with those on the control-plane nodes that answer.
func ReadHistory(ctx context.Context, clients *connect.Clients) history.Entries {
	merged, _ := readHistory(ctx, clients, CopyHolders(clients))
	return merged
}

// readHistory also returns an error for each holder, in their order.
func readHistory(ctx context.Context, clients *connect.Clients, holders []string) (history.Entries, []error) {
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	found, errs := parallel.Map(holders, func(name string) (history.Entries, error) { return clients.SSH(name).StateCopy.History(ctx) })
	return history.Merge(append(found, clients.Store.Files().History())...), errs
}

// shareHistory gives this machine and the holders the same history. A later run repeats what fails now, so it reports no error.
func shareHistory(ctx context.Context, clients *connect.Clients, holders []string) {
	merged, errs := readHistory(ctx, clients, holders)
	_ = clients.Store.Files().AddHistory(merged...)
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	parallel.Each(holders, func(i int, name string) error {
		// A history that could not be read may have entries that no other has.
		if errs[i] != nil {
			return errs[i]
		}
		return clients.SSH(name).StateCopy.WriteHistory(ctx, merged)
	})
}
