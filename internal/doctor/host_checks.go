package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/netcfg"
)

const (
	// At these percentages the kubelet starts to evict pods by default, if its images are on the same disk.
	fullSpace, fullInodes = 85, 90
	// vxlanOverhead is what the tunnel adds to each packet.
	vxlanOverhead = 50
	maxSkew       = 30 * time.Second
)

// percent is the used share of the usable space, as df computes it.
func percent(used, left uint64) uint64 { return 100 * used / max(used+left, 1) }

// Disks finds a file system that is nearly out of space or of inodes.
func (h *Host) Disks() (string, error) {
	if len(h.disks) == 0 {
		return "", Found("%s did not report its disk usage", h.Node).WithFix("See `kcl ssh %s -- df`.", h.Node)
	}
	var fullest uint64
	for _, d := range h.disks {
		space, inodes := percent(d.blocks-d.free, d.available), percent(d.inodes-d.freeInodes, d.freeInodes)
		if fullest = max(fullest, space, inodes); space >= fullSpace || inodes >= fullInodes {
			return "", Found("the disk under %s on %s is full", d.dir, h.Node).
				WithEvidence([]string{fmt.Sprintf("%d%% of its space and %d%% of its inodes are used; %d MiB are left", space, inodes, d.available*d.blockSize>>20)}).
				WithFix("Free some disk space. `kcl ssh %s -- sudo du -xh -d 2 %s` shows what uses the space.", h.Node, d.dir)
		}
	}
	return fmt.Sprintf("%d%% used", fullest), nil
}

// OutOfSpace is the finding of Disks, if a file system is so full that services cannot write to it.
func (h *Host) OutOfSpace() error {
	const exhausted = 98
	full := Host{Node: h.Node, disks: slices.DeleteFunc(slices.Clone(h.disks), func(d disk) bool {
		return max(percent(d.blocks-d.free, d.available), percent(d.inodes-d.freeInodes, d.freeInodes)) < exhausted
	})}
	if len(full.disks) == 0 {
		return nil
	}
	_, err := full.Disks()
	return err
}

// FlannelVariables finds an empty variable, even if the running flanneld has not read it yet.
func (h *Host) FlannelVariables() (string, error) {
	for _, names := range [][2]string{{netcfg.EndpointsVariable, netcfg.OldEndpointsVariable}, {netcfg.PrefixVariable, netcfg.OldPrefixVariable}} {
		if cmp.Or(h.variables[names[0]], h.variables[names[1]]) == "" {
			return "", Found("%s is empty on %s, so flanneld cannot start", names[0], h.Node).
				WithEvidence([]string{"/etc/sysconfig/flanneld gives it no value"}).
				WithFix("Run the cluster's `kcl create` again, which restores the file.")
		}
	}
	return "", nil
}

// MTU finds a device whose packets are too large for the device below it. network is the cloud's MTU, or 0 if that is not known.
// Without VXLAN there is no tunnel device.
func (h *Host) MTU(network int, vxlan bool) (string, error) {
	fits, sent := h.nicMTU, h.podMTU
	evidence := []string{fmt.Sprintf("%s %d, new containers %d", h.nic, h.nicMTU, h.podMTU)}
	if vxlan {
		fits, sent = h.nicMTU-vxlanOverhead, h.tunnelMTU
		evidence[0] += fmt.Sprintf(", flannel.1 %d; VXLAN takes %d bytes", h.tunnelMTU, vxlanOverhead)
	}
	wrong := func(device string, have, want int) error {
		return Found("%s on %s has the MTU %d instead of %d, so large packets are lost", device, h.Node, have, want).
			WithEvidence(evidence).WithFix("Run `kcl ssh %s -- sudo ip link set %s mtu %d`.", h.Node, device, want)
	}
	restart := fmt.Sprintf("Run `kcl ssh %s -- sudo systemctl restart flanneld`", h.Node)
	switch {
	case h.nicMTU == 0:
		return "", Found("no device on %s has the node's address", h.Node).WithFix("See `kcl ssh %s -- ip address`.", h.Node)
	case vxlan && h.tunnelMTU == 0:
		return "", Found("%s has no device flannel.1", h.Node).WithFix("%s.", restart)
	// A device below the network's MTU does no harm if flannel has followed it.
	case network > 0 && (h.nicMTU > network || h.nicMTU < network && sent > fits):
		return "", wrong(h.nic, h.nicMTU, network)
	case vxlan && h.tunnelMTU != fits:
		return "", wrong("flannel.1", h.tunnelMTU, fits)
	case h.podMTU > fits:
		return "", Found("containers on %s get the MTU %d instead of %d, so large packets are lost", h.Node, h.podMTU, fits).
			WithEvidence(evidence).WithFix("%s, then replace any containers that still have the wrong MTU.", restart)
	}
	return fmt.Sprintf("%d, and %d for containers", h.nicMTU, h.podMTU), nil
}

// Clocks finds nodes whose clock differs from this machine's. A node that did not answer is nil.
func Clocks(nodes []*Host) (string, error) {
	var evidence []string
	var first string
	asked := 0
	for _, h := range nodes {
		if h == nil {
			continue
		}
		if asked++; h.Ahead.Abs() > maxSkew {
			way := "ahead of"
			if h.Ahead < 0 {
				way = "behind"
			}
			first = cmp.Or(first, h.Node)
			evidence = append(evidence, fmt.Sprintf("%s is %s %s this machine", h.Node, h.Ahead.Abs().Round(time.Second), way))
		}
	}
	if len(evidence) == 0 {
		return fmt.Sprintf("%d within %s of this machine", asked, maxSkew), nil
	}
	fix := fmt.Sprintf("See `kcl ssh %s -- timedatectl`, and check that the nodes can reach a time server.", first)
	if len(evidence) == asked {
		fix = "Check this machine's clock first. If it is right: " + fix
	}
	return "", Found("clock skew on %d of %d nodes, which breaks certificates and tokens", len(evidence), asked).WithEvidence(evidence).WithFix("%s", fix)
}
