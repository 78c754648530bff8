package bootstrap

import (
	"strings"
	"testing"
)

const (
	service   = "[Service]\nExecStart=/bin/true\n"
	multiUser = "[Install]\nWantedBy=multi-user.target\n"
)

func users(f File) File {
	f.Origin = "mine"
	return f
}

// ours stands for kcl's part of a node.
func ours() Config {
	return Config{Units: []Unit{
		{Name: "fetch@.service", Content: "[Unit]\nAfter=prepare.service\n" + service},
		{Name: "runtime.service", Content: "[Unit]\nAfter=fetch@runtime.service\n" + service + multiUser, Enable: true},
		{Name: "agent.service", Content: "[Unit]\nAfter=runtime.service\n" + service + multiUser, Enable: true},
	}}
}

func TestFindingsInUsersUnits(t *testing.T) {
	unit := func(text string) File { return users(UnitFile("a.service", text)) }
	reads := func(path string) File { return unit(service + "EnvironmentFile=" + path + "\n" + multiUser) }
	lenient := unit("[Unit]\nAfter=agent.service\nBefore=runtime.service\n" + multiUser)
	lenient.Lenient = true
	for name, test := range map[string]struct {
		files   []File
		facts   Facts
		want    string
		warning bool
	}{
		"between two of kcl's": {files: []File{unit("[Unit]\nAfter=agent.service\nBefore=runtime.service\n" + multiUser)},
			want: "a.service comes after agent.service, which comes after runtime.service, which comes after a.service"},
		"in a drop-in":               {files: []File{users(DropIn("runtime.service", "x.conf", "[Unit]\nAfter=\\\n# why\n agent.service"))}, want: "ordering cycle"},
		"in a template's drop-in":    {files: []File{users(DropIn("fetch@.service", "x.conf", "[Unit]\r\nAfter=%i.service\r\n"))}, want: "fetch@runtime.service comes after runtime.service"},
		"through a target":           {files: []File{users(DropIn("fetch@.service", "x.conf", "[Unit]\nAfter=multi-user.target"))}, want: "ordering cycle"},
		"after cloud-final":          {files: []File{unit("[Unit]\nAfter=cloud-final.service\n" + multiUser)}, want: "cloud-final.service, which comes after multi-user.target"},
		"before sysinit":             {files: []File{unit("[Unit]\nBefore=local-fs.target\n" + multiUser)}, want: "ordering cycle"},
		"a socket after its service": {files: []File{users(UnitFile("b.socket", "[Unit]\nAfter=b.service\n"))}, want: "ordering cycle"},
		"a cycle in a plain file":    {files: []File{lenient}, want: "ordering cycle", warning: true},
		"early, with no defaults":    {files: []File{unit("[Unit]\nDefaultDependencies=no\nBefore=local-fs.target\n" + multiUser)}},
		"after the target itself":    {files: []File{unit("[Unit]\nAfter=multi-user.target\n" + multiUser)}},
		"cloud-init's own way":       {files: []File{unit("[Unit]\nAfter=cloud-final.service\n[Install]\nWantedBy=cloud-init.target")}},

		"no [Install]":           {files: []File{unit(service)}, want: "no [Install]"},
		"an empty [Install]":     {files: []File{unit(service + "[Install]\n")}, want: "no [Install]"},
		"[Install] in a drop-in": {files: []File{unit(service), users(DropIn("a.service", "x.conf", multiUser))}},
		"a setting too early":    {files: []File{unit("ExecStart=/bin/true\n" + multiUser)}, want: "line 1"},
		"a long line":            {files: []File{unit("[Service]\nExecStart=/bin/echo " + strings.Repeat("x", 9000) + "\n" + multiUser)}},

		"a missing environment":      {files: []File{reads("/etc/a.env")}, want: "/etc/a.env, which nothing writes"},
		"an optional one":            {files: []File{reads("-/etc/a.env")}},
		"one that every image has":   {files: []File{reads("/etc/os-release")}},
		"flannel's":                  {files: []File{reads("/run/flannel/subnet.env")}},
		"one that is kept for /run":  {files: []File{reads("/run/a.env"), users(Secret(StagingDir+"/run/a.env", ""))}},
		"one that a command names":   {files: []File{reads("/etc/a.env")}, facts: Facts{Commands: []string{"date >/etc/a.env"}}},
		"one that a command may add": {files: []File{reads("/etc/a.env")}, facts: Facts{Scripted: true}, want: "unless", warning: true},
		"one that an image may have": {files: []File{reads("/etc/default/a")}, want: "unless", warning: true},

		"a file under a mount": {files: []File{users(UnitFile("srv.mount", "[Mount]\nWhere=/srv")), users(Text("/srv/a", ""))}, want: "mounted over", warning: true},
	} {
		test.facts.Enabled = []string{"a.service"}
		found := Merge(ours(), Config{Files: test.files}).Findings(test.facts)
		if test.want == "" && len(found) == 0 {
			continue
		}
		if len(found) != 1 || test.want == "" || !strings.Contains(found[0].Cause, test.want) || found[0].Origin != "mine" || found[0].Warning != test.warning || found[0].Fix == "" {
			t.Errorf("%s: want %q, warning %t; got %+v", name, test.want, test.warning, found)
		}
	}
}

func TestPlacedFilesAndAHoldPassLint(t *testing.T) {
	placed := OSLayout{CADir: "/ca", CAUpdate: "update"}.Place([]File{users(Text("/run/a", ""))})
	if found := Merge(ours(), placed, Hold("fetch@.service", "runtime.service")).Findings(Facts{}); len(found) > 0 {
		t.Error(found)
	}
}
