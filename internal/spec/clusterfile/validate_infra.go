package clusterfile

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/kcl/internal/spec"
)

// These are Nova's and Cinder's limits, less what kcl's owner tag takes.
const (
	maxMetadataItems = 120
	maxMetadataText  = 255
	maxTags          = 49
	maxTagLength     = 60
	maxVolumes       = 24
)

func checkInfra(r *report, c *spec.Cluster) {
	checkOwnInfra(r, c, "", c.Infra)
	checkOwnInfra(r, c, spec.PoolPrefix(0), c.ControlPlane.Infra)
	for i, pool := range c.Workers {
		checkOwnInfra(r, c, spec.PoolPrefix(i+1), pool.Infra)
	}
	for i, pool := range c.Pools() {
		checkMergedInfra(r, spec.PoolPrefix(i), pool)
	}
}

// checkOwnInfra checks what the cluster or a pool sets itself.
func checkOwnInfra(r *report, c *spec.Cluster, prefix string, infra spec.Infra) {
	for i, rule := range infra.Firewall {
		field := fmt.Sprintf("%sfirewall[%d]", prefix, i)
		checkFirewallRule(r, field, rule)
		warnOfInternalPorts(r, c, field, rule)
	}
	r.names(prefix+"securityGroups", infra.SecurityGroups)
	names := map[string]bool{}
	for i, v := range infra.Volumes {
		field := fmt.Sprintf("%svolumes[%d]", prefix, i)
		checkVolume(r, field, v)
		r.once(names, field+".name", v.Name)
		if v.Mount == spec.EtcdDataDir && prefix != spec.PoolPrefix(0) {
			r.add(field+".mount", "Move this item to controlPlane.volumes.", "only the control plane runs etcd")
		}
	}
	checkMetadata(r, prefix+"metadata", infra.Metadata)
	r.names(prefix+"tags", infra.Tags)
	for i, tag := range infra.Tags {
		switch field := fmt.Sprintf("%stags[%d]", prefix, i); {
		case utf8.RuneCountInString(tag) > maxTagLength || strings.ContainsAny(tag, "/,") || strings.ContainsFunc(tag, unicode.IsControl):
			r.add(field, fmt.Sprintf("Use up to %d characters, with no / or comma.", maxTagLength), "Nova does not accept %q as a tag", tag)
		case strings.HasPrefix(tag, "kcl-"):
			r.add(field, "Choose another.", "tags that start with kcl- are reserved for kcl")
		}
	}
}

func checkFirewallRule(r *report, field string, rule spec.FirewallRule) {
	r.oneOf(field+".protocol", rule.IPProtocol(), "FirewallRule.protocol")
	switch first, _ := rule.Ports(); {
	case rule.IPProtocol() == spec.ProtocolICMP && rule.Port != "":
		r.add(field+".port", "Remove it.", "ICMP has no ports")
	case rule.IPProtocol() != spec.ProtocolICMP && first == 0:
		r.add(field+".port", "Write a port from 1 to 65535, or a range like 30000-32767.", "%q is neither a port nor a range of ports", rule.Port)
	}
	if len(rule.From) == 0 {
		r.add(field+".from", "Write a CIDR or a list of them; 0.0.0.0/0 is everyone.", "the rule does not say which sources it allows")
	}
}

// warnOfInternalPorts names the first port that a rule opens, and that kcl otherwise keeps closed or limits to access.allowedCIDRs.
func warnOfInternalPorts(r *report, c *spec.Cluster, field string, rule spec.FirewallRule) {
	first, last := rule.Ports()
	outside := slices.ContainsFunc(rule.From, func(source netip.Prefix) bool {
		return source.Bits() < c.Network.Subnet.Bits() || !c.Network.Subnet.Contains(source.Addr())
	})
	for _, port := range []struct {
		protocol string
		number   int
		service  string
	}{
		{spec.ProtocolUDP, 8472, "flannel's tunnel, which has no authentication"}, {spec.ProtocolTCP, 22, "SSH"}, {spec.ProtocolTCP, 2379, "etcd"},
		{spec.ProtocolTCP, 2376, "Docker's API"}, {spec.ProtocolTCP, 6443, "the Kubernetes API"}, {spec.ProtocolTCP, 10250, "the kubelet"},
	} {
		if outside && port.protocol == rule.IPProtocol() && first <= port.number && port.number <= last {
			r.warn(field+".port", fmt.Sprintf("this opens port %d, of %s, whatever access.allowedCIDRs says", port.number, port.service), "Remove that port, unless you intend to open it.")
			return
		}
	}
}

func checkVolume(r *report, field string, v spec.Volume) {
	if !spec.ValidName(v.Name) {
		r.add(field+".name", fmt.Sprintf("Use up to %d of a-z, 0-9 and -, starting with a letter and not ending with -.", spec.MaxNameLength), "%q is not a name for a volume", v.Name)
	}
	if v.Size < 1 {
		r.add(field+".size", "Write the size in GB, such as 100.", "a volume needs a size of at least 1 GB")
	}
	const ofTheSystem = `/(home|opt|tmp|var|var/(lib|log|tmp))?|/(bin|boot|dev|etc|lib|lib64|proc|root|run|sbin|sys|usr|var/run|(opt|var/lib)/(cni|kcl))(/.*)?`
	switch {
	case v.Mount == "", v.IsSystem():
	case !matches(`(/[\w.@+-]+)+|/`, v.Mount) || path.Clean(v.Mount) != v.Mount:
		r.add(field+".mount", "Write a path like /srv/data, or leave the key out for a raw disk.", "%q is not a plain absolute path", v.Mount)
	case matches(ofTheSystem, v.Mount), slices.ContainsFunc(spec.SystemMounts(), func(dir string) bool { return isWithin(v.Mount, dir) }):
		r.add(field+".mount", "Use a directory of your own, such as /srv/data, or one of "+strings.Join(spec.SystemMounts(), ", ")+".",
			"a volume at %s would hide files that the node needs", v.Mount)
	}
}

func isWithin(name, dir string) bool { return dir != "" && strings.HasPrefix(name+"/", dir+"/") }

func checkMetadata(r *report, parent string, metadata map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		switch field := parent + "." + key; {
		case !matches(`[\w:.-]([\w:. -]{0,253}[\w:.-])?`, key) || strings.Trim(key, ".") == "":
			r.add(field, "Use up to 255 letters, digits, spaces, -, _, : and dots.", "Nova does not accept %q as a metadata key", key)
		case strings.HasPrefix(strings.ToLower(key), "kcl-") || strings.EqualFold(key, spec.VolumeTagsKey):
			r.add(field, "Choose another.", "kcl uses this key itself")
		case utf8.RuneCountInString(metadata[key]) > maxMetadataText:
			r.add(field, "Shorten it.", "Nova accepts no value of more than %d characters", maxMetadataText)
		}
	}
}

// checkMergedInfra checks what a pool's nodes get from the pool and the cluster together.
func checkMergedInfra(r *report, prefix string, pool spec.Pool) {
	field := func(key string) string {
		if r.positions.has(prefix + key) {
			return prefix + key
		}
		return key
	}
	if len(pool.Metadata) > maxMetadataItems {
		r.add(field("metadata"), "Use fewer.", "pool %s has %d keys, and the limit is %d", pool.Name, len(pool.Metadata), maxMetadataItems)
	}
	if len(pool.Tags) > maxTags || utf8.RuneCountInString(strings.Join(pool.Tags, ",")) > maxMetadataText {
		r.add(field("tags"), "Use fewer or shorter tags.", "pool %s has more than %d tags, or more than %d characters of them", pool.Name, maxTags, maxMetadataText)
	}
	if len(pool.Volumes) > maxVolumes {
		r.add(field("volumes"), "Use fewer.", "pool %s has %d volumes, and the limit is %d", pool.Name, len(pool.Volumes), maxVolumes)
	}
	for i, v := range pool.Volumes {
		if pool.BareMetal() {
			r.add(field("volumes"), "Give volumes only to pools of virtual machines.", "Nova attaches no volume to the bare metal of pool %s", pool.Name)
		}
		for _, other := range pool.Volumes[:i] {
			if isWithin(v.Mount, other.Mount) || isWithin(other.Mount, v.Mount) {
				r.add(field("volumes"), "Give each volume its own directory.", "in pool %s, the mounts of %s and %s overlap", pool.Name, other.Name, v.Name)
			}
		}
		for _, f := range pool.Files {
			if isWithin(f.Path, v.Mount) {
				r.add(f.Field+".path", "Write it elsewhere, and copy it in postBootstrap.", "this is written before volume %s is mounted over it", v.Name)
			}
		}
	}
}
