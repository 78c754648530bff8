package node

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"
)

//go:embed assets/vitals.sh
var vitalsScript string

// Vitals is a node's use of resources at one moment.
type Vitals struct {
	// BusyTicks and Ticks count processor time since the boot. Only their growth between two readings means anything.
	BusyTicks, Ticks int64
	CPUs             int
	// Load is the average over one minute.
	Load   float64
	Uptime time.Duration
	Memory Capacity
	// Disk is the fullest of the filesystems that the cluster writes to, and DiskPath is a directory on it.
	Disk     Capacity
	DiskPath string
	// Pods counts the pods, or Swarm's containers.
	Pods int
}

// Capacity is a number of bytes in use, and the most that could be.
type Capacity struct{ Used, Total int64 }

// Share is from 0 to 1.
func (c Capacity) Share() float64 { return float64(c.Used) / float64(max(c.Total, 1)) }

// Vitals reads the node's use of resources. It needs neither the cluster's API nor sudo.
func (c *Client) Vitals(ctx context.Context) (Vitals, error) {
	out, err := c.Run(ctx, "sh", "-c", vitalsScript)
	if err != nil {
		return Vitals{}, err
	}
	v := parseVitals(out)
	if v.Ticks == 0 || v.Memory.Total == 0 {
		return Vitals{}, fmt.Errorf("%s did not report its use of CPU and memory", c.Name)
	}
	return v, nil
}

func parseVitals(out string) (v Vitals) {
	for line := range strings.Lines(out) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		var n [8]int64
		for i, word := range words[1:min(len(words), len(n)+1)] {
			whole, _, _ := strings.Cut(word, ".")
			n[i], _ = strconv.ParseInt(whole, 10, 64) // A unit or a path counts as 0.
		}
		switch words[0] {
		case "cpu":
			// The columns are user, nice, system, idle, iowait, irq, softirq and steal.
			v.BusyTicks = n[0] + n[1] + n[2] + n[5] + n[6] + n[7]
			v.Ticks = v.BusyTicks + n[3] + n[4]
		case "MemTotal:":
			v.Memory.Total = n[0] << 10
		case "MemAvailable:":
			v.Memory.Used = v.Memory.Total - n[0]<<10
		case "cpus":
			v.CPUs = int(n[0])
		case "uptime":
			v.Uptime = time.Duration(n[0]) * time.Second
		case "load":
			v.Load, _ = strconv.ParseFloat(words[1], 64)
		case "pods":
			v.Pods = int(n[0])
		case "disk":
			// As in df, the blocks that are reserved for root count as neither used nor available.
			used := n[0] * (n[1] - n[2])
			if disk := (Capacity{Used: used, Total: used + n[0]*n[3]}); disk.Share() > v.Disk.Share() {
				v.Disk, v.DiskPath = disk, words[len(words)-1]
			}
		}
	}
	return v
}
