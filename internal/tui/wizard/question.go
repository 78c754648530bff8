package wizard

import (
	"context"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/report"
)

// navigation is an error that tells the interview where to go next.
type navigation string

func (t navigation) Error() string { return string(t) }

const (
	errBack    navigation = "go back"
	errSkip    navigation = "there is nothing to ask"
	errSandbox navigation = "start the sandbox"
)

// asker is the user. Both methods return errBack if the user wants that.
type asker interface {
	ask(context.Context, question) (string, error)
	// wait shows what is awaited while work runs.
	wait(ctx context.Context, at page, what string, work func(context.Context) error) error
}

// page is what surrounds a question.
type page struct {
	// topic is one of topics.
	topic string
	where string
	// file is the cluster file so far.
	file string
}

func topics() []string {
	return []string{"cloud", "name", "image", "flavor", "workers", "network", "options", "review"}
}

// question is answered by one of its choices, by agreeing to its review, or else by text.
// Askers remove control characters from all of its text.
type question struct {
	page
	title, help string
	// lastErr is what went wrong before the question was asked.
	lastErr error
	// defaultAnswer is the answer that Enter alone gives.
	defaultAnswer string

	choices []choice
	// columns head the choices' cells. Without them the choices are actions, and have no filter.
	columns []string
	review  *review
	secret  bool
	// check judges text as it is typed, and may say what the answer would mean.
	check func(answer string) (remark, error)
}

// remark says what an acceptable answer would mean.
type remark struct {
	text string
	// warning is set if the answer is likely to cause trouble later.
	warning bool
}

type choice struct {
	value string
	cells []string
	// note is a remark. With refusal set, it says why the choice cannot be taken.
	note    string
	refusal error
}

func (q question) validate(answer string) (remark, error) {
	if q.check == nil {
		return remark{}, nil
	}
	return q.check(answer)
}

// table is choices that are cleaned, measured and indexed once, so that a key
// costs one pass over plain strings.
type table struct {
	choices []choice
	index   []string
	widths  []int
	// noteWidth is that of the widest note.
	noteWidth int
}

func newTable(q question) table {
	t := table{choices: slices.Clone(q.choices)}
	measure := func(cells []string) {
		for i, cell := range cells {
			if i == len(t.widths) {
				t.widths = append(t.widths, 0)
			}
			t.widths[i] = max(t.widths[i], ansi.StringWidth(cell))
		}
	}
	measure(q.columns)
	for i := range t.choices {
		c := &t.choices[i]
		c.cells, c.note = slices.Clone(c.cells), report.Clean(c.note)
		for j, cell := range c.cells {
			c.cells[j] = report.Clean(cell)
		}
		measure(c.cells)
		t.noteWidth = max(t.noteWidth, ansi.StringWidth(c.note))
		t.index = append(t.index, strings.ToLower(strings.Join(c.cells, " ")+" "+c.note))
	}
	return t
}

// matching lists the choices that contain every word of the filter, or whose value
// equals the filter. A choice that the filter names in full comes first.
func (t table) matching(filter string) (found []int) {
	filter = strings.TrimSpace(filter)
	words := strings.Fields(strings.ToLower(filter))
	for i, text := range t.index {
		if c := t.choices[i]; filter != "" && (c.value == filter || c.cells[0] == filter) {
			found = slices.Insert(found, 0, i)
		} else if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			found = append(found, i)
		}
	}
	return found
}

func badInput(fix, format string, args ...any) error {
	return failure.New(failure.BadInput, format, args...).WithFix("%s", fix)
}
