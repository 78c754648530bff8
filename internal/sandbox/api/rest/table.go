package rest

import "slices"

// Table holds rows by ID, in the order they were added. Its zero value is empty.
// It relies on the lock of the service that owns it.
type Table[T any] struct {
	ids  []string
	rows map[string]T
}

// Add stores a row under a new ID.
func (t *Table[T]) Add(id string, row T) {
	if t.rows == nil {
		t.rows = map[string]T{}
	}
	t.ids = append(t.ids, id)
	t.rows[id] = row
}

// Get returns the row with the given ID.
func (t *Table[T]) Get(id string) (T, bool) {
	row, ok := t.rows[id]
	return row, ok
}

// Delete removes the row with the given ID, if there is one.
func (t *Table[T]) Delete(id string) {
	delete(t.rows, id)
	t.ids = slices.DeleteFunc(t.ids, func(other string) bool { return other == id })
}

// DeleteWhere removes the rows that match.
func (t *Table[T]) DeleteWhere(match func(T) bool) {
	t.ids = slices.DeleteFunc(t.ids, func(id string) bool {
		if !match(t.rows[id]) {
			return false
		}
		delete(t.rows, id)
		return true
	})
}

// All returns every row.
func (t *Table[T]) All() []T { return t.Where(func(T) bool { return true }) }

// Where returns the rows that match. It never returns nil, which JSON would show as null.
func (t *Table[T]) Where(match func(T) bool) []T {
	found := []T{}
	for _, id := range t.ids {
		if row := t.rows[id]; match(row) {
			found = append(found, row)
		}
	}
	return found
}

// First returns the oldest row that matches.
func (t *Table[T]) First(match func(T) bool) (T, bool) {
	for _, id := range t.ids {
		if row := t.rows[id]; match(row) {
			return row, true
		}
	}
	var none T
	return none, false
}

// Map converts each item. It never returns nil, which JSON would show as null.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
