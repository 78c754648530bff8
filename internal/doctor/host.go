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

//go:embed assets/host.sh
var hostScript string

// Shell runs commands on a node.
type Shell interface {
	Run(ctx context.Context, args ...string) (string, error)
}

// Host holds the disks, network devices, flannel variables and clock of a node.
type Host struct {
	Node string
	// Ahead is a lower bound on how far the node's clock is ahead of this machine's. It is negative if the clock is behind.
	Ahead time.Duration

	disks []disk
	nic   string
	// An MTU is 0 where there is no such device yet.
	nicMTU, tunnelMTU, podMTU int
	variables                 map[string]string
}

// disk is the file system under a directory.
type disk struct {
	dir                                string
	blockSize, blocks, free, available uint64
	inodes, freeInodes                 uint64
}

// ReadHost collects the facts of the node with that address. It needs no sudo.
func ReadHost(ctx context.Context, shell Shell, node string, address netip.Addr, now func() time.Time) (*Host, error) {
	out, err := shell.Run(ctx, "sh", "-c", hostScript, "host", address.String(),
		"/", "/var/lib/etcd", "/var/lib/containerd", "/var/lib/kubelet", "/var/lib/docker", "/var/log")
	if err != nil {
		return nil, err
	}
	h := parseHost(node, out)
	before := now()
	if out, err = shell.Run(ctx, "date", "+%s"); err != nil {
		return nil, err
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(out), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("read the clock of %s: %w", node, err)
	}
	// The clock was read at an unknown moment of the round trip, so that time does not count as skew.
	theirs := time.Unix(seconds, 0)
	h.Ahead = max(theirs.Sub(now()), 0) + min(theirs.Add(time.Second).Sub(before), 0)
	return h, nil
}

func parseHost(node, text string) *Host {
	h := &Host{Node: node, variables: map[string]string{}}
	for line := range strings.Lines(text) {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		// What does not parse stays unknown, and the check that needs it says so.
		switch kind {
		case "disk":
			var d disk
			if _, err := fmt.Sscan(rest, &d.dir, &d.blockSize, &d.blocks, &d.free, &d.available, &d.inodes, &d.freeInodes); err == nil {
				h.disks = append(h.disks, d)
			}
		case "nic":
			_, _ = fmt.Sscan(rest, &h.nic, &h.nicMTU)
		case "tunnel":
			h.tunnelMTU, _ = strconv.Atoi(rest)
		case "pods":
			h.podMTU, _ = strconv.Atoi(rest)
		case "variable":
			name, value, _ := strings.Cut(rest, "=")
			h.variables[strings.TrimSpace(name)] = strings.Trim(value, "\"' \t")
		}
	}
	return h
}
