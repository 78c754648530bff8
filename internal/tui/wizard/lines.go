package wizard

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

// mostListed keeps a long list from scrolling its question away.
const mostListed = 15

// lines asks questions without control sequences, for simple terminals and screen readers.
type lines struct {
	Terminal
	greeted bool
}

func (l *lines) say(format string, args ...any) { report.Line(l.Out, format, args...) }

func (l *lines) wait(ctx context.Context, _ page, what string, work func(context.Context) error) error {
	l.say("Waiting for %s.", what)
	return work(ctx)
}

func (l *lines) ask(ctx context.Context, q question) (string, error) {
	if !l.greeted {
		l.greeted = true
		l.say("Enter accepts the answer in brackets, < goes back, and Ctrl-C quits.")
	}
	l.say("")
	if q.review != nil {
		return "", l.askReview(ctx, q)
	}
	if !q.secret {
		l.say("%s", q.title)
	}
	for line := range strings.Lines(q.help) {
		l.say("%s", strings.TrimSpace(line))
	}
	if q.lastErr != nil {
		report.Error(l.Out, q.lastErr)
	}
	switch {
	case q.secret:
		return received(l.ReadPassword(ctx, q.title+": "))
	case q.choices != nil:
		return l.askChoice(ctx, q)
	}
	return l.askText(ctx, q)
}

func (l *lines) read(ctx context.Context, preset string) (string, error) {
	_, _ = io.WriteString(l.Out, "["+report.Clean(preset)+"] > ") // The read fails too if the terminal is gone.
	answer, err := l.ReadLine(ctx)
	if err != nil {
		l.say("")
	}
	return received(strings.TrimSpace(answer), err)
}

func received(answer string, err error) (string, error) {
	switch {
	case errors.Is(err, io.EOF):
		return "", failure.New(failure.Interrupted, "the input ended, and nothing was changed")
	case err == nil && answer == "<":
		return "", errBack
	}
	return answer, err
}

func (l *lines) askText(ctx context.Context, q question) (string, error) {
	for {
		answer, err := l.read(ctx, q.defaultAnswer)
		if err != nil {
			return "", err
		}
		answer = cmp.Or(answer, q.defaultAnswer)
		meaning, err := q.validate(answer)
		if err == nil {
			if meaning.warning {
				report.Warnings(l.Out, []string{meaning.text})
			} else {
				l.say("%s", meaning.text)
			}
			return answer, nil
		}
		report.Error(l.Out, err)
	}
}

func (l *lines) askChoice(ctx context.Context, q question) (string, error) {
	t := newTable(q)
	preset := slices.IndexFunc(t.choices, func(c choice) bool { return c.value == q.defaultAnswer })
	listed := l.list(q, t, t.matching(""))
	for {
		answer, err := l.read(ctx, t.choices[preset].cells[0])
		if err != nil {
			return "", err
		}
		found := t.matching(answer)
		switch number, _ := strconv.Atoi(answer); {
		case answer == "":
			found = []int{preset}
		case number >= 1 && number <= len(listed):
			found = listed[number-1 : number]
		case len(found) > 0 && t.choices[found[0]].value == answer:
			found = found[:1]
		}
		switch {
		case len(found) == 0:
			l.say("Nothing matches %q. Write a number from the list, or a part of a name.", answer)
		case len(found) > 1:
			listed = l.list(q, t, found)
		case t.choices[found[0]].refusal != nil:
			report.Error(l.Out, t.choices[found[0]].refusal)
		default:
			l.say("Chose %s.", t.choices[found[0]].cells[0])
			return t.choices[found[0]].value, nil
		}
	}
}

// list numbers the first of the choices that were found, and returns those.
func (l *lines) list(q question, t table, found []int) []int {
	row := func(number string, cells []string, note string) {
		for i, cell := range cells {
			number += "  " + look.Fit(cell, t.widths[i])
		}
		l.say("%s", strings.TrimRight(number+"  "+note, " "))
	}
	if q.columns != nil {
		row("    ", q.columns, "")
	}
	listed := found[:min(len(found), mostListed)]
	for n, i := range listed {
		row(look.Fit("  "+strconv.Itoa(n+1), 4), t.choices[i].cells, t.choices[i].note)
	}
	if more := len(found) - len(listed); more > 0 {
		l.say("  and %d more. Write a part of a name to narrow the list.", more)
	}
	return listed
}

func (l *lines) askReview(ctx context.Context, q question) error {
	l.say("Plan: %s", q.review.extent)
	for _, fact := range q.review.facts {
		l.say("  %-20s%s", fact.Name, fact.Value)
	}
	l.say("Quota: used+needed/limit")
	for _, quota := range q.review.quotas {
		name, numbers := figures(quota)
		if quota.Short() {
			numbers += "  over the quota"
		} else if !quota.Known {
			numbers += "  unknown"
		}
		l.say("  %-20s%s", name, numbers)
	}
	report.Warnings(l.Out, q.review.warnings)
	for {
		l.say("%s This saves %s.", q.title, q.review.path)
		switch answer, err := l.read(ctx, "yes"); strings.ToLower(answer) {
		case "", "y", "yes":
			return err
		case "n", "no":
			return failure.New(failure.Interrupted, "not confirmed, and nothing was changed")
		}
		l.say("Write yes, no or <.")
	}
}
