package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"example.com/kcl/internal/ops/flannel"
)

// Seeded says whether the config was written, and what it is.
func Seeded(w io.Writer, s flannel.Seeded) {
	if s.Written {
		Line(w, "Wrote %s: %s", s.Key, s.Text)
	} else {
		Line(w, "%s already has that config: %s", s.Key, s.Text)
	}
}

// FlannelConfig writes a config as flannel reads it, and then as it is stored.
func FlannelConfig(w io.Writer, c flannel.Config) {
	m, rows := c.Config, [][]string{{"Key", c.Key}}
	if m.Network.IsValid() {
		rows = append(rows, []string{"Network", m.Network.String()}, []string{"Subnets", fmt.Sprintf("/%d, from %s to %s", m.SubnetLen, m.SubnetMin, m.SubnetMax)})
	}
	rows = append(rows, []string{"Backend", m.Backend})
	for _, name := range slices.Sorted(maps.Keys(m.Other)) {
		rows = append(rows, []string{name, m.Other[name]})
	}
	table(w, "", append(rows, []string{"Stored as", c.Text}))
}

// FlannelLeases writes a table of leases.
func FlannelLeases(w io.Writer, list flannel.Leases) {
	rows := [][]string{{"SUBNET", "ADDRESS", "NODE", "BACKEND", "TIME LEFT"}}
	for _, l := range list.Leases {
		subnet, address, left := l.Subnet.String(), "-", fmt.Sprintf("%dh%02dm%02ds", l.SecondsLeft/3600, l.SecondsLeft/60%60, l.SecondsLeft%60)
		if l.IPv6Subnet.IsValid() {
			subnet += "," + l.IPv6Subnet.String()
		}
		if l.Address.IsValid() {
			address = l.Address.String()
		}
		if l.Reserved {
			left = "reserved"
		}
		rows = append(rows, []string{subnet, address, cmp.Or(l.Node, "-"), cmp.Or(l.Backend, "-"), left})
	}
	table(w, "", rows)
}
