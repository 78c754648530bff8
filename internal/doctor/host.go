package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/netcfg"
)

const (
	// These two are where the kubelet, by default, starts to evict pods, with its images on the same disk.
	fullSpace, fullInodes = 85, 90
	// vxlanOverhead is what the tunnel adds to each packet.
	vxlanOverhead = 50
	maxSkew       = 30 * time.Second
)

// percent is of what may be used, as df counts it.
func percent(used, left uint64) uint64 { return 100 * used / max(used+left, 1) }

// Disks finds a file system that is nearly out of space or of inodes.
func (v *Host) Disks() (string, error) {
	if len(v.disks) == 0 {
		return "", Found("%s did not say how full its disks are", v.Node).WithFix("See `kcl ssh %s -- df`.", v.Node)
	}
	var fullest uint64
	for _, d := range v.disks {
		space, inodes := percent(d.blocks-d.free, d.available), percent(d.inodes-d.freeInodes, d.freeInodes)
		if fullest = max(fullest, space, inodes); space >= fullSpace || inodes >= fullInodes {
			return "", Found("the disk under %s on %s is full", d.folder, v.Node).
				WithEvidence([]string{fmt.Sprintf("%d%% of its space and %d%% of its inodes are used; %d MiB are left", space, inodes, d.available*d.blockSize>>20)}).
				WithFix("Free some of it. `kcl ssh %s -- sudo du -xh -d 2 %s` shows what takes the space.", v.Node, d.folder)
		}
	}
	return fmt.Sprintf("%d%% used", fullest), nil
}

// OutOfSpace is the finding of Disks, if a file system is so full that services cannot write to it.
func (v *Host) OutOfSpace() error {
	const exhausted = 98
	full := Host{Node: v.Node, disks: slices.DeleteFunc(slices.Clone(v.disks), func(d disk) bool {
		return max(percent(d.blocks-d.free, d.available), percent(d.inodes-d.freeInodes, d.freeInodes)) < exhausted
	})}
	if len(full.disks) == 0 {
		return nil
	}
	_, err := full.Disks()
	return err
}

// FlannelVariables finds an empty variable, also before flanneld next reads it.
func (v *Host) FlannelVariables() (string, error) {
	for _, names := range [][2]string{{netcfg.EndpointsVariable, netcfg.OldEndpointsVariable}, {netcfg.PrefixVariable, netcfg.OldPrefixVariable}} {
		if cmp.Or(v.variables[names[0]], v.variables[names[1]]) == "" {
			return "", Found("%s is empty on %s, so flanneld cannot start", names[0], v.Node).
				WithEvidence([]string{"/etc/sysconfig/flanneld gives it no value"}).
				WithFix("Run the cluster's `kcl create` again, which puts the file back.")
		}
	}
	return "", nil
}

// MTU finds a device whose packets do not fit the one below it. network is the
// cloud's MTU, or 0 if that is not known. Without VXLAN there is no tunnel.
func (v *Host) MTU(network int, vxlan bool) (string, error) {
	fits, sent := v.nicMTU, v.podMTU
	evidence := []string{fmt.Sprintf("%s %d, new containers %d", v.nic, v.nicMTU, v.podMTU)}
	if vxlan {
		fits, sent = v.nicMTU-vxlanOverhead, v.tunnelMTU
		evidence[0] += fmt.Sprintf(", flannel.1 %d; VXLAN takes %d bytes", v.tunnelMTU, vxlanOverhead)
	}
	wrong := func(device string, have, want int) error {
		return Found("%s on %s has the MTU %d instead of %d, so large packets are lost", device, v.Node, have, want).
			WithEvidence(evidence).WithFix("Run `kcl ssh %s -- sudo ip link set %s mtu %d`.", v.Node, device, want)
	}
	restart := fmt.Sprintf("Run `kcl ssh %s -- sudo systemctl restart flanneld`", v.Node)
	switch {
	case v.nicMTU == 0:
		return "", Found("no device on %s has the node's address", v.Node).WithFix("See `kcl ssh %s -- ip address`.", v.Node)
	case vxlan && v.tunnelMTU == 0:
		return "", Found("%s has no device flannel.1", v.Node).WithFix("%s.", restart)
	// A device below the network's MTU does no harm if flannel has followed it.
	case network > 0 && (v.nicMTU > network || v.nicMTU < network && sent > fits):
		return "", wrong(v.nic, v.nicMTU, network)
	case vxlan && v.tunnelMTU != fits:
		return "", wrong("flannel.1", v.tunnelMTU, fits)
	case v.podMTU > fits:
		return "", Found("containers on %s get the MTU %d instead of %d, so large packets are lost", v.Node, v.podMTU, fits).
			WithEvidence(evidence).WithFix("%s, then replace any that still have it.", restart)
	}
	return fmt.Sprintf("%d, and %d for containers", v.nicMTU, v.podMTU), nil
}

// Clocks finds nodes whose time is not kcl's. Those that did not answer are nil.
func Clocks(nodes []*Host) (string, error) {
	var evidence []string
	var first string
	asked := 0
	for _, v := range nodes {
		if v == nil {
			continue
		}
		if asked++; v.Ahead.Abs() > maxSkew {
			way := "ahead of"
			if v.Ahead < 0 {
				way = "behind"
			}
			first = cmp.Or(first, v.Node)
			evidence = append(evidence, fmt.Sprintf("%s is %s %s this machine", v.Node, v.Ahead.Abs().Round(time.Second), way))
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
