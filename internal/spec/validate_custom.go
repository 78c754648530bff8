package spec

import (
	"fmt"
	"path"
	"strings"
	"unicode"
)

func (v *validator) custom() {
	seen := map[string]bool{}
	for i, f := range v.Files {
		field := fmt.Sprintf("files[%d]", i)
		switch {
		case !path.IsAbs(f.Path) || path.Clean(f.Path) != f.Path || f.Path == "/" || strings.ContainsFunc(f.Path, unicode.IsControl):
			v.report(field+".path", "Write one like /etc/motd.", "%q is not a plain absolute path", f.Path)
		case matches(`/(run|var/run|proc|sys|dev)(/.*)?`, f.Path):
			v.report(field+".path", "Use a path on the disk, such as one under /etc.", "%s would not survive a reboot", f.Path)
		case matches(`/etc/(hosts|hostname|ssh/ssh_host_.*|cni/net\.d/10-flannel\.conflist)|/(opt|var/lib)/kcl(/.*)?`, f.Path):
			v.report(field+".path", "Remove it.", "the node's own bootstrap writes %s", f.Path)
		case seen[f.Path]:
			v.report(field+".path", "Keep one of the two.", "%s is listed twice", f.Path)
		}
		seen[f.Path] = true
		if _, err := f.Permissions(); err != nil {
			v.report(field+".mode", `Write one like "0644".`, "%q is not an octal mode up to 0777", f.Mode)
		}
	}
}
