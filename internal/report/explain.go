package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"example.com/kcl/internal/spec/clusterfile"
)

// Explanation writes what a key of the cluster file means, and lists the keys under it.
func Explanation(w io.Writer, e clusterfile.Explanation) {
	Line(w, "%s", cmp.Or(e.Key, "Cluster"))
	Line(w, "  %s", e.Help)
	fmt.Fprintln(w)
	rows := [][]string{{"Takes:", e.Takes}}
	if e.Default != nil {
		rows = append(rows, []string{"Default:", fmt.Sprint(e.Default)})
	}
	if e.OnApply != "" {
		rows = append(rows, []string{"kcl apply:", e.OnApply})
	}
	if len(e.Keys) > 0 {
		rows = nil
	}
	for _, k := range e.Keys {
		summary, _, _ := strings.Cut(k.Help, ". ")
		rows = append(rows, []string{k.Key, strings.TrimSuffix(summary, ".") + "."})
	}
	table(w, "  ", rows)
}
