package doctor

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

//go:embed assets/vitals.sh
var vitalsScript string

// Shell runs commands on a node.
type Shell interface {
	Run(ctx context.Context, args ...string) (string, error)
}

// Host is what a node's host says of itself.
type Host struct {
	Node string
	// Ahead is the least by which its clock leads kcl's, or, below 0, trails it.
	Ahead time.Duration

	disks []disk
	nic   string
	// An MTU is 0 where there is no such device yet.
	nicMTU, tunnelMTU, podMTU int
	variables                 map[string]string
}

// disk is the file system under a folder.
type disk struct {
	folder                             string
	blockSize, blocks, free, available uint64
	inodes, freeInodes                 uint64
}

// ReadHost asks a node that has the address. It needs no sudo.
func ReadHost(ctx context.Context, shell Shell, node string, address netip.Addr, now func() time.Time) (*Host, error) {
	out, err := shell.Run(ctx, "sh", "-c", vitalsScript, "vitals", address.String(),
		"/", "/var/lib/etcd", "/var/lib/containerd", "/var/lib/kubelet", "/var/lib/docker", "/var/log")
	if err != nil {
		return nil, err
	}
	v := parseVitals(node, out)
	before := now()
	if out, err = shell.Run(ctx, "date", "+%s"); err != nil {
		return nil, err
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(out), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("read the clock of %s: %w", node, err)
	}
	// The clock was read at some moment of the round trip, which is no skew.
	theirs := time.Unix(seconds, 0)
	v.Ahead = max(theirs.Sub(now()), 0) + min(theirs.Add(time.Second).Sub(before), 0)
	return v, nil
}

func parseVitals(node, text string) *Host {
	v := &Host{Node: node, variables: map[string]string{}}
	for line := range strings.Lines(text) {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		// What does not parse stays unknown, and the check that needs it says so.
		switch kind {
		case "disk":
			var d disk
			if _, err := fmt.Sscan(rest, &d.folder, &d.blockSize, &d.blocks, &d.free, &d.available, &d.inodes, &d.freeInodes); err == nil {
				v.disks = append(v.disks, d)
			}
		case "nic":
			_, _ = fmt.Sscan(rest, &v.nic, &v.nicMTU)
		case "tunnel":
			v.tunnelMTU, _ = strconv.Atoi(rest)
		case "pods":
			v.podMTU, _ = strconv.Atoi(rest)
		case "variable":
			name, value, _ := strings.Cut(rest, "=")
			v.variables[strings.TrimSpace(name)] = strings.Trim(value, "\"' \t")
		}
	}
	return v
}
