package cli

import (
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

func TestOfTwoFirstCreatesAtOnceOneMakesACluster(t *testing.T) {
	w := newWorld(t, api.Options{})
	// No write gets through until both runs have passed preflight.
	var (
		tokens  sync.Map
		arrived atomic.Int32
		both    = make(chan struct{})
	)
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/networks") {
			if _, seen := tokens.LoadOrStore(r.Header.Get("X-Auth-Token"), true); !seen && arrived.Add(1) == 2 {
				close(both)
			}
			select {
			case <-both:
			case <-time.After(time.Minute):
			}
		}
		cloud.ServeHTTP(rw, r)
	})
	members, results := []member{w.member(api.MemberCloud), w.member(api.ColleagueCloud)}, make([]result, 2)
	var runs sync.WaitGroup
	for i, m := range members {
		runs.Go(func() { results[i] = m.createUntil("servers") })
	}
	runs.Wait()
	winner := 0
	if results[0].exit != 0 {
		winner = 1
	}
	results[winner].is(t, 0)
	results[1-winner].is(t, 3, "another cluster has the same name", members[winner].store().Cluster().ID, "kcl import")
	w.counts(map[string]int{"server": 1, "network": 1, "router": 1, "trust": 1})
	members[1-winner].kcl("list", "-o", "json").is(t, 0, "[]")
	members[winner].kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestACreateThatResumesAfterAnotherTookItsNameWithdraws(t *testing.T) {
	w := newWorld(t, api.Options{})
	late := w.member(api.ColleagueCloud)
	late.createUntil("preflight").is(t, 0)
	w.creator().createUntil("servers").is(t, 0)
	theirs := w.cloud.Resources()
	late.createUntil("servers").is(t, 3, "another cluster named demo", "removed the resources that it had created")
	w.hasOnly(theirs)
}

func TestAColleaguesClusterIsNeverOfferedForDeletion(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.creator().createUntil("network").is(t, 0)
	colleague := w.member(api.ColleagueCloud)
	apply := runWith(Process{Args: []string{"apply", "-f", "-", "--yes"}, Stdin: strings.NewReader(loneNode)}, colleague.env)
	for _, r := range []result{colleague.createUntil("network").is(t, 3), apply.is(t, 2), colleague.kcl("status", "demo").is(t, 2)} {
		if r.is(t, r.exit, "kcl import", "kcl recover demo"); strings.Contains(r.stderr, "kcl delete") {
			t.Errorf("the advice is to delete: %s", r)
		}
	}
}

func TestCommandsSayThatAColleagueDeletedTheCluster(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	id := w.saved().ID
	w.member(api.ColleagueCloud).kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
	w.rerun().is(t, 3, "is gone", "kcl delete demo --id "+id)
	w.kcl("list").is(t, 0, " gone ")
	for _, line := range []string{
		"repair --yes", "scale default 1 --dry-run", "rotate credential --yes", "rotate certs --yes", "unlock --yes", "unprotect demo --yes",
		"recover demo", "kubeconfig", "ssh node-0", "logs node-0", "snapshots", "export --dry-run " + filepath.Join(t.TempDir(), "file"),
	} {
		w.kcl(strings.Fields(line)...).is(t, 3, "is gone")
	}
	w.kcl("list", "-o", "json").is(t, 0, `"gone":true`)
	w.kcl("config").is(t, 0, "name: demo")
	w.hasOnly(w.empty)
	w.kcl("delete", "demo", "--id", id).is(t, 0)
	w.kcl("list", "-o", "json").is(t, 0, "[]")
}

func TestDeleteOfAMistypedNameFailsAndARerunDoesNot(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.creator().createUntil("network").is(t, 0)
	w.kcl("delete", "dmeo", "--yes").is(t, 2, "no cluster named dmeo", `Did you mean "demo"?`)
	w.kcl("delete", "dmeo", "--yes", "--ignore-not-found").is(t, 0)
	w.kcl("delete", "--yes").is(t, 2, "no cluster was specified")
	delete(w.env, "OS_CLOUD")
	w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
	w.kcl("delete", "demo", "--yes").is(t, 0, "nothing to delete")
}

func TestADeleteThatIsRunAgainLeavesAColleaguesNamesake(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.creator().createUntil("network").is(t, 0)
	w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
	colleague := member{w, maps.Clone(w.env)}
	colleague.env["KCL_HOME"] = t.TempDir()
	colleague.createUntil("network").is(t, 0)
	before, id := w.cloud.Resources(), colleague.store().Cluster().ID
	w.kcl("delete", "demo", "--yes").is(t, 3, "--id "+id)
	w.hasOnly(before)
	w.kcl("delete", "demo", "--yes", "--id", id).is(t, 0, "is deleted")
}

func TestDeleteOnATerminalTakesTheNameAndSaysWhatIsLost(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.creator().createUntil("servers").is(t, 0)
	w.kcl("delete", "--help").is(t, 0, "destroys etcd's data", "PersistentVolumes in Cinder are kept")
	w.kcl("delete", "demo", "--dry-run").is(t, 0, "every node's disk, with etcd's data", "PersistentVolumes in Cinder are kept")
	answer := func(text string) int {
		keyboard, tty, err := pty.Open()
		w.check(err)
		defer keyboard.Close()
		defer tty.Close()
		go func() { _, _ = io.Copy(io.Discard, keyboard) }()
		sure(keyboard.WriteString(text + "\n"))
		return Run(Process{Args: []string{"delete", "demo", "--plain"}, Getenv: func(name string) string { return w.env[name] }, Stdin: tty, Stdout: tty, Stderr: tty})
	}
	before := w.cloud.Resources()
	if exit := answer("y"); exit != 130 {
		t.Errorf("the answer y gave exit code %d", exit)
	}
	w.hasOnly(before)
	if exit := answer("demo"); exit != 0 {
		t.Errorf("the cluster's name gave exit code %d", exit)
	}
	w.hasOnly(w.empty)
}

// filesWith lists the files under a directory that hold a text.
func filesWith(t *testing.T, dir, text string) (found []string) {
	if err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(string(sure(os.ReadFile(path))), text) {
			found = append(found, path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return found
}

func TestTheArchiveKeepsNoSecretOfADeletedCluster(t *testing.T) {
	w := newWorld(t, api.Options{})
	home := state.Home(w.env["KCL_HOME"])
	// An earlier release archived the whole state of a deleted cluster.
	old := filepath.Join(string(home), "archive", "released-0123456789abcdef-20260101T000000Z")
	w.check(os.CopyFS(old, os.DirFS("../../testdata/released/format-1/clusters/released-32deacacb9aa")))
	w.check(state.WriteAtomic(filepath.Join(old, "runs", "20260101T000000Z-delete-1.jsonl"), nil))

	w.create(loneNode+"files: [{path: /etc/token, content: hunter2-hunter2, secret: true}]\n", "--until", "network").is(t, 0)
	if left := filesWith(t, old, "PRIVATE KEY"); len(left) > 0 {
		t.Errorf("an old archive still has keys: %v", left)
	}
	givenUp := sure(home.ArchiveCopy(sure(w.creator().store().Replica().Read())))
	w.create(swarmFile("second"), "--until", "preflight").is(t, 0)
	w.kcl("delete", "second", "--yes").is(t, 0)
	if len(filesWith(t, givenUp, "PRIVATE KEY")) == 0 {
		t.Error("the state that was given up of a running cluster lost its keys")
	}
	password := w.saved().Credential.Secret
	w.kcl("delete", "demo", "--yes").is(t, 0)
	for _, secret := range []string{"PRIVATE KEY", "hunter2", password} {
		if left := filesWith(t, string(home), secret); len(left) > 0 {
			t.Errorf("%q is still in %v", secret, left)
		}
	}
	if len(filesWith(t, filepath.Join(string(home), "archive"), "run.finished")) == 0 {
		t.Error("the run logs were not kept")
	}
}

func TestDeleteNeedsNoNewFileInTheHome(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	// A file in each directory's place makes every write there fail, also for root.
	home := w.env["KCL_HOME"]
	for _, dir := range []string{filepath.Join(home, "locks"), filepath.Join(home, "archive"), filepath.Join(w.creator().store().Dir(), "runs")} {
		w.check(os.RemoveAll(dir))
		w.check(os.WriteFile(dir, nil, 0o600))
	}
	w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
	w.hasOnly(w.empty)
	if left := filesWith(t, home, "PRIVATE KEY"); len(left) > 0 {
		t.Errorf("keys are left in %v", left)
	}
}

func TestDeleteWithNoStateWhileOctaviaIsDown(t *testing.T) {
	t.Parallel()
	for name, file := range map[string]string{"no load balancer": loneNode, "a load balancer": minimal + "controlPlane: {count: 3}\nworkers: []\n"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			w.create(file, "--until", "network").is(t, 0)
			w.answersWith("/load-balancer", http.StatusServiceUnavailable)
			r := w.member(api.MemberCloud).kcl("delete", "demo", "--dry-run")
			if file == loneNode {
				r.is(t, 0, "- network", "503")
			} else {
				r.is(t, 1, "503", "Run the same command again when that service answers")
			}
		})
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFailedWriteToStandardOutputFailsTheCommand(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.creator().createUntil("trust").is(t, 0)
	for _, line := range []string{"list", "status", "validate -f -", "cloud check", "version", "config", "delete demo --dry-run", "list -o json", "--help"} {
		var stderr lockedBuffer
		exit := Run(Process{
			Args: strings.Fields(line), Getenv: func(name string) string { return w.env[name] }, Stdin: strings.NewReader(minimal), Stdout: fullDisk{}, Stderr: &stderr,
		})
		if exit != 1 || !strings.Contains(stderr.String(), "could not write to standard output") {
			t.Errorf("kcl %s: exit %d: %s", line, exit, stderr.String())
		}
	}
}

func TestADamagedKeyIsNamedWithItsFileAndAFix(t *testing.T) {
	t.Parallel()
	for field, damage := range map[string]func(*state.Cluster){
		"sshKey": func(c *state.Cluster) { c.SSHKey.Private = "junk" },
		"keys.extra": func(c *state.Cluster) {
			c.Keys["extra"] = pki.Pair{Cert: sure(pki.NewCA("a")).Cert, Key: sure(pki.NewCA("b")).Key}
		},
	} {
		t.Run(field, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			w.creator().createUntil("trust").is(t, 0)
			w.editRecord(damage)
			path := filepath.Join(w.creator().store().Dir(), "cluster.json")
			w.kcl("status").is(t, 1, path, field, "kcl recover")
			w.creator().createUntil("trust").is(t, 1, path, field)
			w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
		})
	}
}

func TestAShortPassphraseWritesNoFile(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.creator().createUntil("preflight").is(t, 0)
	w.editRecord(func(c *state.Cluster) { c.EtcdClusterID = "1" })
	w.env["KCL_PASSPHRASE"] = "a"
	for _, command := range []string{"export", "backup"} {
		path := filepath.Join(t.TempDir(), "file")
		w.kcl(command, path).is(t, 2, "shorter than 12 characters", "--recipient")
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s wrote the file", command)
		}
	}
}

func TestNamesakesShareAKubeconfigAndDeleteCleansIt(t *testing.T) {
	w := newWorld(t, profile(t, "regions"))
	path := filepath.Join(t.TempDir(), "config")
	w.env["KUBECONFIG"] = path
	var ids []string
	for _, region := range []string{api.Region, api.SecondRegion} {
		w.creator().createUntil("network", "--os-region-name", region).is(t, 0)
		ids = append(ids, w.clusterAt("demo", api.MemberCloud, region).ID)
		w.kcl("kubeconfig", "--merge", "--os-region-name", region).is(t, 0)
	}
	if merged := sure(clientcmd.LoadFromFile(path)); len(merged.Contexts) != 2 || merged.CurrentContext != "kcl-demo-"+ids[1] {
		t.Fatalf("the contexts are %v, and the current one is %s", merged.Contexts, merged.CurrentContext)
	}
	// The state remembers the file.
	delete(w.env, "KUBECONFIG")
	w.kcl("delete", ids[1], "--yes").is(t, 0, "Removed the entries of cluster demo")
	if left := sure(clientcmd.LoadFromFile(path)); len(left.Contexts)+len(left.Clusters)+len(left.AuthInfos) != 3 || left.Contexts["kcl-demo"] == nil || left.CurrentContext != "" {
		t.Errorf("left: %+v", left)
	}
	// With no state, the entries' tags say whose they are.
	w.env["KUBECONFIG"], w.env["KCL_HOME"] = path, t.TempDir()
	w.kcl("delete", "demo", "--yes").is(t, 0)
	if left := sure(clientcmd.LoadFromFile(path)); len(left.Contexts)+len(left.Clusters)+len(left.AuthInfos) != 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestAFileThatCannotBeWrittenIsReportedOnce(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.creator().createUntil("preflight").is(t, 0)
	e := newExports(w)
	r := w.kcl("export", e.path(strings.Repeat("x", 300)), "-r", e.recipient).is(t, 1, "could not write", "too long")
	for line := range strings.Lines(r.stderr) {
		if strings.Count(line, "could not write") > 1 {
			t.Errorf("it is said twice: %s", line)
		}
	}
}
