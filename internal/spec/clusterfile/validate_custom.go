package clusterfile

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/kcl/internal/spec"
)

const (
	maxCommandTimeout = 24 * time.Hour
	// maxFileName is the kernel's limit for one part of a path.
	maxFileName = 255
	keyAdvice   = "Use up to 63 letters, digits, -, _ and ., with a letter or digit at each end. A lower-case domain and / may come first."
	valueAdvice = "Use up to 63 letters, digits, -, _ and ., with a letter or digit at each end, or leave it empty."
)

func checkCustom(r *report, c *spec.Cluster) {
	numbered := c.WithCustom(func(c spec.Custom) spec.Custom { return c })
	checkOwnCustom(r, c.Engine, "", numbered.Custom)
	checkOwnCustom(r, c.Engine, spec.PoolPrefix(0), numbered.ControlPlane.Custom)
	for i, pool := range numbered.Workers {
		checkOwnCustom(r, c.Engine, spec.PoolPrefix(i+1), pool.Custom)
	}
	if c.Engine == spec.EngineKubernetes {
		checkDNSCanRun(r, c)
	}
}

func checkOwnCustom(r *report, engine string, prefix string, c spec.Custom) {
	paths, units := map[string]bool{}, map[string]bool{}
	for _, f := range c.Files {
		checkFile(r, f)
		r.once(paths, f.Field+".path", f.Path)
	}
	for _, u := range c.Units {
		checkUnit(r, u)
		r.once(units, u.Field+".name", u.Name)
	}
	for _, command := range slices.Concat(c.PreBootstrap, c.PostBootstrap) {
		checkCommand(r, command)
	}
	if engine == spec.EngineKubernetes {
		checkLabels(r, prefix+"labels", c.Labels)
		checkTaints(r, prefix+"taints", c.Taints)
	}
}

func checkFile(r *report, f spec.File) {
	switch field := f.Field + ".path"; {
	case !path.IsAbs(f.Path) || path.Clean(f.Path) != f.Path || f.Path == "/" || strings.ContainsFunc(f.Path, unicode.IsControl):
		r.add(field, "Write a path like /etc/motd.", "%q is not a plain absolute path", f.Path)
	case matches(`/(run|var/run|dev/shm)`, f.Path):
		r.add(field, "Add the file's name.", "%s is a directory", f.Path)
	case matches(`/(proc|sys|dev)(/.*)?`, f.Path) && !strings.HasPrefix(f.Path, "/dev/shm/"):
		r.add(field, "Use a file in /etc/sysctl.d or /etc/tmpfiles.d, or a unit, to set it at each boot.", "%s belongs to the kernel, and is not a file on a disk", f.Path)
	case matches(`/etc/(hosts|hostname|ssh/ssh_host_.*|cni/net\.d/10-flannel\.conflist)|/(opt|var/lib)/kcl(/.*)?|(/var)?/run/flannel(/subnet\.env)?`, f.Path):
		r.add(field, "Remove it.", "the node's own bootstrap writes %s", f.Path)
	}
	if _, err := f.Permissions(); err != nil {
		r.add(f.Field+".mode", `Write a mode like "0644".`, "%q is not an octal mode up to 0777", f.Mode)
	}
	if f.From != "" && f.Content != "" {
		r.add(f.Field+".from", "Keep one of the two.", "the file has both content and from")
	}
}

func checkUnit(r *report, u spec.Unit) {
	const word = `[A-Za-z0-9:_.\\-]`
	switch {
	case len(u.Name+".d") > maxFileName || !matches(word+`+(@`+word+`*)?\.(service|socket|timer|path|mount|automount|swap|target|slice)`, u.Name):
		r.add(u.Field+".name", "Write the unit's name with its type, like backup.service or backup.timer.", "%q is not the name of a unit", u.Name)
	case strings.TrimSpace(u.Content) == "" && (u.Content != "" || u.Enabled == nil && len(u.DropIns) == 0):
		r.add(u.Field, "Give it content, dropIns or enabled.", "the item sets nothing for %s", u.Name)
	case u.Enabled != nil && *u.Enabled && strings.Contains(u.Name, "@."):
		r.add(u.Field+".enabled", fmt.Sprintf("Add an item that enables an instance, such as %s.", strings.Replace(u.Name, "@.", "@one.", 1)),
			"%s is a template, which cannot be started", u.Name)
	}
	names := map[string]bool{}
	for i, d := range u.DropIns {
		field := fmt.Sprintf("%s.dropIns[%d].name", u.Field, i)
		if len(d.Name) > maxFileName || !matches(`\w[\w.@-]*\.conf`, d.Name) {
			r.add(field, "Write a name like 10-limits.conf.", "systemd would not read a drop-in named %q", d.Name)
		}
		r.once(names, field, d.Name)
	}
}

// checkCommand never quotes the text, which may hold a password.
func checkCommand(r *report, c spec.Command) {
	first, _, _ := strings.Cut(c.Run, "\n")
	switch {
	case strings.TrimSpace(c.Run) == "":
		r.add(c.Field, "Fill it in or remove it. YAML reads an unquoted # as the start of a comment.", "this command is empty")
	case strings.HasPrefix(first, "#!") && strings.HasSuffix(first, "\r"):
		r.add(c.Field, "End that line with a line feed alone.", "the #! line ends in a carriage return, so the node would not find the interpreter")
	}
	if limit, err := c.Deadline(); err != nil || limit < time.Second || limit > maxCommandTimeout {
		r.add(c.Field+".timeout", "Write a duration like 90s or 30m.", "%q is not a time from 1s to 24h", c.Timeout)
	}
}

func checkLabels(r *report, parent string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch field := parent + "." + key; {
		case len(validation.IsQualifiedName(key)) > 0:
			r.add(field, keyAdvice, "Kubernetes does not accept %q as a label's key", key)
		case key == spec.PoolLabel || key == spec.ControlPlaneRole || matches(`(beta\.)?kubernetes\.io/(hostname|os|arch)`, key):
			r.add(field, "Remove it.", "a node gets this label from the cluster")
		case len(validation.IsValidLabelValue(labels[key])) > 0:
			r.add(field, valueAdvice, "Kubernetes does not accept %q as a label's value", labels[key])
		}
	}
}

func checkTaints(r *report, list string, taints []string) {
	effects, seen := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, map[string]bool{}
	for i, text := range taints {
		field := fmt.Sprintf("%s[%d]", list, i)
		switch t := spec.ParseTaint(text); {
		case t.Effect == "":
			r.add(field, "Write a taint like dedicated=gpu:NoSchedule.", "the taint %q has no effect", text)
		case !slices.Contains(effects, t.Effect):
			r.add(field, spec.Suggest(t.Effect, effects), "%q is not an effect of a taint", t.Effect)
		case len(validation.IsQualifiedName(t.Key)) > 0:
			r.add(field, keyAdvice, "Kubernetes does not accept %q as a taint's key", t.Key)
		case len(validation.IsValidLabelValue(t.Value)) > 0:
			r.add(field, valueAdvice, "Kubernetes does not accept %q as a taint's value", t.Value)
		}
		r.once(seen, field, spec.TaintID(text))
	}
}

// checkDNSCanRun refuses taints that leave CoreDNS, as kubeadm deploys it, no node.
func checkDNSCanRun(r *report, c *spec.Cluster) {
	repels := func(text string) bool {
		t := spec.ParseTaint(text)
		tolerated := t.Key == "CriticalAddonsOnly" || t.Key == spec.ControlPlaneRole && t.Effect == "NoSchedule"
		return !tolerated && (t.Effect == "NoSchedule" || t.Effect == "NoExecute")
	}
	for i, pool := range c.Pools() {
		if (i == 0 || pool.MinSize() > 0) && !slices.ContainsFunc(pool.Taints, repels) {
			return
		}
	}
	field := "taints"
	if slices.ContainsFunc(c.ControlPlane.Taints, repels) {
		field = "controlPlane.taints"
	}
	r.add(field, "Leave one pool or the control plane without them, or use PreferNoSchedule or the key CriticalAddonsOnly.",
		"every node has a taint that CoreDNS does not tolerate, so the cluster would have no DNS")
}
