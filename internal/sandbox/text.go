package sandbox

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"example.com/kcl/internal/sandbox/api"
)

// table aligns rows whose cells are separated by tabs.
func table(rows ...string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, row)
	}
	w.Flush()
	return text.String()
}

// String returns the status as lines of text.
func (s Status) String() string {
	advice := map[State]string{
		Stopped:     "; start it with `kcl sandbox up`",
		Unreachable: "; it hangs, or runs in another network namespace",
		Crashed:     "; read the log, then run `kcl sandbox up` or `kcl sandbox down`",
	}
	rows := []string{"State:\t" + string(s.State) + advice[s.State], "Home:\t" + s.Home}
	if s.Options != nil {
		rows = append(rows, "APIs:\t"+s.URL, "Options:\t"+s.Options.flags(), "Logins:\t"+s.CloudsFile, fmt.Sprint("Process:\t", s.PID))
	}
	if s.LogFile != "" {
		rows = append(rows, "Log:\t"+s.LogFile)
	}
	return table(rows...)
}

// Welcome says that the sandbox is up, and what to type next. program is how the user runs kcl.
func (s Status) Welcome(program string) string {
	program = shellQuote(program)
	headline, create := "The sandbox is up at "+s.URL+".", " create -f CLUSTER.yaml"
	if s.Options != nil && s.Options.NoNodes {
		headline += " It has the APIs alone: no server will boot."
		create += " --until servers"
	}
	return headline + " Next:\n\n" + table(
		`  eval "$(`+program+` sandbox env)"`+"\t# point kcl and the openstack CLI at it",
		"  "+program+create+"\t# use image debian-12 and flavor m1.medium",
		"  "+program+" sandbox down\t# remove it and everything in it",
	)
}

// String returns the resources as a table.
func (resources Resources) String() string {
	regions := slices.ContainsFunc(resources, func(r api.Resource) bool { return r.Region != "" })
	row := func(r api.Resource) string {
		cells := []string{cmp.Or(r.Project, "-"), r.Kind, r.ID, cmp.Or(r.Name, "-")}
		if regions {
			cells = slices.Insert(cells, 1, cmp.Or(r.Region, "-"))
		}
		return strings.Join(cells, "\t")
	}
	rows := []string{row(api.Resource{Project: "PROJECT", Region: "REGION", Kind: "KIND", ID: "ID", Name: "NAME"})}
	for _, r := range resources {
		rows = append(rows, row(r))
	}
	return table(rows...)
}

// shellQuote makes one word of any text, for a POSIX shell.
func shellQuote(text string) string {
	if regexp.MustCompile(`^[\w./:-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
