package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// selectingCommands gives the command line of each command that works on a cluster. A word in capitals is how it
// takes a name: NAME as an argument, SERVER in a server's name, FILE in a cluster file, and EXPORT in an export.
func selectingCommands() map[string]string {
	return map[string]string{
		"create": "-f FILE --until preflight --dry-run", "apply": "-f FILE --yes",
		"delete": "NAME --dry-run", "unprotect": "NAME --dry-run", "unlock": "NAME --dry-run", "recover": "NAME --dry-run",
		"import": "EXPORT -i KEY --yes", "export": "OUTPUT --dry-run", "backup": "OUTPUT", "snapshots": "", "restore": "--yes",
		"scale": "default 0 --remove SERVER --yes", "upgrade": "--flavor m1.large --yes", "replace": "SERVER --yes", "reboot": "SERVER --yes", "repair": "--yes",
		"rotate certs": "NAME --yes", "rotate credential": "NAME --dry-run", "rotate cloud-ca": "NAME --yes", "rotate ssh": "NAME --yes",
		"rotate encryption-key": "NAME --yes", "rotate ca": "NAME --yes", "stop": "NAME --dry-run", "start": "NAME --dry-run",
		"status": "NAME --timeout 1ns", "doctor": "NAME --timeout 1ns", "verify": "NAME --timeout 1ns", "bundle": "NAME -f OUTPUT/missing --timeout 1ns",
		"dashboard": "NAME --timeout 1ns", "drain": "SERVER --yes", "uncordon": "SERVER --yes",
		"logs": "SERVER", "ssh": "SERVER", "versions": "NAME", "config": "NAME", "kubeconfig": "NAME", "docker-env": "NAME",
		"agent pause": "NAME", "agent resume": "NAME", "flannel seed": "NAME", "flannel show": "NAME", "flannel leases": "NAME",
	}
}

// worksOnNoCluster lists the other commands, by their first word.
func worksOnNoCluster(path string) bool {
	return path == "agent run" || slices.Contains([]string{"list", "explain", "validate", "render", "schema", "version", "sandbox", "image", "mirror", "cloud"}, strings.Fields(path)[0])
}

func leafCommands(cmd *cobra.Command) (paths []string) {
	for _, inner := range cmd.Commands() {
		if inner.HasSubCommands() {
			paths = append(paths, leafCommands(inner)...)
		} else {
			paths = append(paths, strings.TrimPrefix(inner.CommandPath(), "kcl "))
		}
	}
	return paths
}

// choice gives a value to some selectors: flags, variables, "name", and "cloud:" for the key in a cluster file.
type choice map[string]string

// everyChoice returns each way to give each selector one of its values, or none.
func everyChoice(values map[string][]string) []choice {
	all := []choice{{}}
	for _, selector := range slices.Sorted(maps.Keys(values)) {
		for _, without := range slices.Clone(all) {
			for _, value := range values[selector] {
				with := maps.Clone(without)
				with[selector] = value
				all = append(all, with)
			}
		}
	}
	return all
}

// fits is the rule under test: a flag overrides its own variable, and all else must agree.
func (c choice) fits(cluster state.Cluster) bool {
	among := func(value string, own ...string) bool { return value == "" || slices.Contains(own, value) }
	return among(c["name"], cluster.Name) && among(cmp.Or(c["-c"], c["KCL_CLUSTER"]), cluster.Name, cluster.ID) &&
		among(c["--id"], cluster.ID) && among(c["export"], cluster.ID) &&
		among(cmp.Or(c["--os-cloud"], c["OS_CLOUD"]), cluster.Cloud.Entry) && among(c["cloud:"], cluster.Cloud.Entry) &&
		among(cmp.Or(c["--os-region-name"], c["OS_REGION_NAME"]), cluster.Cloud.Region)
}

// describesANewCluster reports whether create may take selectors that fit no cluster for a new one.
func (c choice) describesANewCluster() bool {
	cloud := cmp.Or(c["--os-cloud"], c["OS_CLOUD"], c["cloud:"])
	return c["--id"] == "" && cmp.Or(c["-c"], c["KCL_CLUSTER"], c["name"]) == c["name"] && cmp.Or(c["cloud:"], cloud) == cloud
}

// selectorWorld has three clusters named demo, in two regions and two projects, and one named second. None has a server.
type selectorWorld struct {
	*world
	clusters []state.Cluster
	exports  exports
}

func swarmFile(name string) string {
	return strings.Replace(minimal, "demo", name, 1) + "engine: swarm\n"
}

func newSelectorWorld(t *testing.T) selectorWorld {
	w := selectorWorld{world: newWorld(t, profile(t, "regions"))}
	delete(w.env, "OS_CLOUD")
	for _, place := range [][3]string{
		{"demo", api.MemberCloud, api.Region}, {"demo", api.MemberCloud, api.SecondRegion}, {"demo", api.OtherCloud, api.Region}, {"second", api.MemberCloud, api.Region},
	} {
		w.create(swarmFile(place[0]), "--until", "preflight", "--os-cloud", place[1], "--os-region-name", place[2]).is(t, 0)
		w.clusters = append(w.clusters, w.clusterAt(place[0], place[1], place[2]))
	}
	w.exports = newExports(w.world)
	w.kcl("export", w.exports.path("export"), "-r", w.exports.recipient, "-c", w.clusters[1].ID).is(t, 0)
	return w
}

func (w *world) clusterAt(name, entry, region string) state.Cluster {
	stores := sure(state.Home(w.env["KCL_HOME"]).List(name))
	return stores[slices.IndexFunc(stores, func(s *state.Store) bool {
		return s.Cluster().Cloud.Entry == entry && s.Cluster().Cloud.Region == region
	})].Cluster()
}

// applicable fits a choice to a command line, or returns nil if the command cannot take it.
func (w selectorWorld) applicable(line string, c choice) choice {
	c = maps.Clone(c)
	has := func(word string) bool { return strings.Contains(line, word) }
	switch {
	case has("FILE"):
		c["name"] = cmp.Or(c["name"], "demo")
	case c["cloud:"] != "", c["name"] != "" && !has("NAME") && !has("SERVER"):
		return nil
	case has("EXPORT"):
		c["export"] = w.clusters[1].ID
	}
	return c
}

func (w selectorWorld) run(command, line string, c choice) result {
	server, file := "node-1", swarmFile(c["name"])
	if c["name"] != "" {
		server = c["name"] + "-node-1"
	}
	if c["cloud:"] != "" {
		file += "cloud: " + c["cloud:"]
	}
	args := strings.Fields(command + " " + strings.NewReplacer("NAME", c["name"], "SERVER", server, "FILE", "-").Replace(line) + " --debug")
	for i, arg := range args {
		args[i] = strings.NewReplacer("EXPORT", w.exports.path("export"), "KEY", w.exports.path("key"), "OUTPUT", w.exports.path("output")).Replace(arg)
	}
	env := maps.Clone(w.env)
	for selector, value := range c {
		if env[selector] = value; strings.HasPrefix(selector, "-") {
			args = append(args, selector, value)
		}
	}
	return runWith(Process{Args: args, Stdin: strings.NewReader(file)}, env)
}

func (w selectorWorld) expect(t *testing.T, command, line string, c choice) {
	fitting := slices.DeleteFunc(slices.Clone(w.clusters), func(cluster state.Cluster) bool { return !c.fits(cluster) })
	needsName := slices.Contains([]string{"delete", "unprotect", "recover"}, command) && c["name"]+c["-c"]+c["--id"] == ""
	r, got := w.run(command, line, c), ""
	if logged := regexp.MustCompile(`"selected a cluster" name=\S+ id=(\w+)`).FindStringSubmatch(r.stderr); logged != nil {
		got = logged[1]
	}
	switch {
	case len(fitting) == 1 && !needsName:
		if got != fitting[0].ID {
			t.Fatalf("%v: want cluster %s, got %q: %s", c, fitting[0].ID, got, r)
		}
	case len(fitting) == 0 && command == "create" && c.describesANewCluster():
		if r.exit != 0 || !strings.Contains(r.stdout, "This is a new cluster") {
			t.Fatalf("%v: want a new cluster, got %q: %s", c, got, r)
		}
	case command == "versions" && c["name"]+c["-c"]+c["KCL_CLUSTER"]+c["--id"] == "":
		if got != "" || r.exit != 0 || strings.Contains(r.stdout, "Cluster") {
			t.Fatalf("%v: want the list of releases alone, got %q: %s", c, got, r)
		}
	case got != "" || r.exit != 2 && r.exit != 3 || r.stdout != "":
		t.Fatalf("%v fits %d clusters, so want a refusal, got %q: %s", c, len(fitting), got, r)
	}
}

// Every command meets each selector alone and each pair. The larger combinations are dealt out among the commands.
func TestEveryCommandHonoursEverySelector(t *testing.T) {
	w := newSelectorWorld(t)
	clouds, regions := []string{api.MemberCloud, api.OtherCloud}, []string{api.Region, api.SecondRegion}
	choices := everyChoice(map[string][]string{
		"name": {"demo", "second"}, "-c": {w.clusters[1].ID, "second"}, "KCL_CLUSTER": {w.clusters[0].ID, "second"}, "--id": {w.clusters[1].ID},
		"--os-cloud": clouds, "OS_CLOUD": clouds[1:], "cloud:": clouds[:1], "--os-region-name": regions, "OS_REGION_NAME": regions[1:],
	})
	commands := slices.DeleteFunc(leafCommands(Commands()), worksOnNoCluster)
	w.takeWrites()
	t.Cleanup(func() {
		if writes := w.takeWrites(); len(writes) > 0 {
			t.Errorf("the cloud was sent %q", writes)
		}
	})
	for n, command := range commands {
		line, covered := selectingCommands()[command]
		if !covered {
			t.Errorf("add `kcl %s` to selectingCommands, or to worksOnNoCluster", command)
			continue
		}
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			for i, c := range choices {
				if fitted := w.applicable(line, c); fitted != nil && (len(c) <= 2 || i%len(commands) == n) {
					w.expect(t, command, line, fitted)
				}
			}
		})
	}
}

func TestDeleteRemovesTheSelectedNamesakeAlone(t *testing.T) {
	w := newWorld(t, profile(t, "regions"))
	w.create(swarmFile("demo"), "--until", "network").is(t, 0)
	first := w.cloud.Resources()
	for i, how := range []string{"demo -c ID", "demo --id ID", "demo", "ID", "-c ID --os-region-name " + api.SecondRegion} {
		w.create(swarmFile("demo"), "--until", "network", "--os-region-name", api.SecondRegion).is(t, 0)
		id, m := w.clusterAt("demo", api.MemberCloud, api.SecondRegion).ID, member{w, maps.Clone(w.env)}
		m.kcl("delete", "demo", "--yes").is(t, 2, "several clusters", id)
		switch i {
		case 2:
			m.env["KCL_CLUSTER"] = id
		case 4:
			m.env["KCL_HOME"] = t.TempDir()
		}
		args := strings.Fields("delete --yes " + strings.ReplaceAll(how, "ID", id))
		m.kcl(args...).is(t, 0, id, "is deleted")
		m.kcl(args...).is(t, 0, "nothing to delete")
		w.hasOnly(first)
	}
}

func TestAnotherEntryForTheSameProjectSelectsTheCluster(t *testing.T) {
	w := newWorld(t, api.Options{})
	file := swarmFile("demo") + "cloud: " + api.MemberCloud
	w.create(file, "--until", "trust").is(t, 0)
	w.kcl("config", "--os-cloud", api.ColleagueCloud).is(t, 0, "name: demo")
	w.create(file, "--dry-run", "--until", "trust", "--os-cloud", api.ColleagueCloud).is(t, 0, "Nothing to change")
	w.kcl("config", "--os-cloud", "sandbx").is(t, 2, `no entry "sandbx"`)
	w.kcl("config", "demo", "-c", "nope").is(t, 2, "select different clusters")
	w.env["OS_CLOUD"] = api.OtherCloud
	w.kcl("config").is(t, 3, "(from OS_CLOUD)", fmt.Sprintf("--os-cloud %s --os-region-name %s", api.MemberCloud, api.Region))
	w.create(file, "--dry-run").is(t, 2, "select different clouds")
}

func TestAColleaguesFileAppliesUnderAnotherEntry(t *testing.T) {
	w := newWorld(t, api.Options{})
	file := swarmFile("demo") + "cloud: " + api.MemberCloud
	w.create(file, "--until", "network").is(t, 0)
	e, colleague := newExports(w), w.member(api.ColleagueCloud)
	e.write(w.creator(), "export")
	colleague.env["OS_CLIENT_CONFIG_FILE"] = filepath.Join(t.TempDir(), "clouds.yaml")
	w.check(state.WriteAtomic(colleague.env["OS_CLIENT_CONFIG_FILE"], []byte(strings.Replace(w.clouds(), " sandbox:", " unused:", 1))))
	e.read(colleague, "export").is(t, 0)
	apply := func(file string) result {
		return runWith(Process{Args: []string{"apply", "-f", "-", "--dry-run"}, Stdin: strings.NewReader(file)}, colleague.env)
	}
	apply(file).is(t, 3, "the creation of cluster demo")
	apply(file+"-typo").is(t, 2, `no entry "sandbox-typo"`)
}
