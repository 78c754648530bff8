package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

const (
	// readOldFilesTimeout is for all the files of a plan, which continues without their diffs if the nodes do not answer.
	readOldFilesTimeout = 15 * time.Second
	// nodesAskedForFile is how many nodes are asked for the old content of one file.
	nodesAskedForFile = 3
)

// DescribeFileChanges adds to the plan what the cluster file and its local files change, compared with an earlier record.
func DescribeFileChanges(t *maintenance.Task, before state.Cluster) {
	t.Plan.AddChanges(fileChanges(before, t.Store.Cluster(), differFor(t, before))...)
}

// DescribeLaterFile adds to the plan how a later file of an upgrade differs from the one before it.
func DescribeLaterFile(t *maintenance.Task, before, later *spec.Cluster) {
	t.Plan.AddChanges(differFor(t, t.Saved).specChanges(before, later)...)
}

func differFor(t *maintenance.Task, before state.Cluster) *textDiffer {
	d := newTextDiffer(t.Operation.Env, before, t.Store.Cluster())
	for _, change := range t.Plan.Changes {
		d.shown += len(change.Details)
	}
	return d
}

// newTextDiffer knows the secrets of the user's login and of each version of the cluster.
func newTextDiffer(env session.Env, records ...state.Cluster) *textDiffer {
	var known, withheld []string
	for _, record := range records {
		known = append(known, secrets.Known(env, record)...)
		for _, login := range record.RegistryLogins {
			known = append(known, login.Password)
		}
		for _, pool := range record.Spec.Pools() {
			for _, f := range nodeconfig.WrittenFiles(pool.Custom) {
				if f.Content != "" && (f.Secret || slices.Contains(record.Withheld, f.Origin)) {
					withheld = append(withheld, f.Content)
				}
			}
		}
	}
	return &textDiffer{scrubber: redact.New(known...), withheld: withheld}
}

// fileChanges lists how the cluster file differs, and the local files that are new or have changed.
func fileChanges(before, now state.Cluster, d *textDiffer) []plan.Change {
	changes := d.specChanges(before.Spec, now.Spec)
	for _, key := range slices.Sorted(maps.Keys(now.Local)) {
		switch old, known := before.Local[key]; {
		case !known:
			changes = append(changes, plan.Change{Sign: plan.Adds, Subject: key, Text: "its content will be sent"})
		case old.SHA256 != now.Local[key].SHA256:
			changes = append(changes, plan.Change{Sign: plan.Alters, Subject: key, Text: "its content has changed"})
		}
	}
	for _, host := range slices.Sorted(maps.Keys(now.RegistryLogins)) {
		if old, known := before.RegistryLogins[host]; known && old.Password != now.RegistryLogins[host].Password {
			changes = append(changes, plan.Change{Sign: plan.Alters, Subject: "registries." + host, Text: "its password has changed"})
		}
	}
	return changes
}

func (d *textDiffer) specChanges(before, now *spec.Cluster) (changes []plan.Change) {
	for _, difference := range clusterfile.Diff(before, now) {
		old, updated := shortened(d.scrubber.Known(difference.Old)), shortened(d.scrubber.Known(difference.New))
		change := plan.Change{Sign: plan.Alters, Subject: d.scrubber.Text(difference.Field), Text: old + " → " + updated}
		switch {
		case old == "":
			change.Sign, change.Text = plan.Adds, updated
		case updated == "":
			change.Sign, change.Text = plan.Removes, old
		}
		for _, text := range difference.Texts {
			if text.IsManifest {
				text.Old, text.New = manifestWithoutSecrets(text.Old), manifestWithoutSecrets(text.New)
			}
			change.Details = append(change.Details, d.lines(text.Old, text.New)...)
		}
		changes = append(changes, change)
	}
	return changes
}

// showLocalFileDiffs adds a diff to each local file that DescribeFileChanges has listed.
// The state has only the hash of such a file, so its old content is read from a node.
func showLocalFileDiffs(ctx context.Context, t *maintenance.Task, before state.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, readOldFilesTimeout)
	defer cancel()
	differ := localFileDiffer{
		textDiffer: differFor(t, before), before: before, now: t.Store.Cluster(), nodes: t.Nodes(),
		read: func(node, path string) (string, error) {
			return t.Cluster.Clients.SSH(node).Sudo(ctx, "head", "-c", strconv.Itoa(largestDiffInput+1), "--", path)
		},
	}
	differ.addTo(t.Plan.Changes)
}

// localFileDiffer compares the local files that a cluster file names with what the nodes were sent before.
type localFileDiffer struct {
	*textDiffer
	before, now state.Cluster
	// nodes have the files of the record before.
	nodes []inventory.Node
	read  func(node, path string) (string, error)
}

func (d localFileDiffer) addTo(changes []plan.Change) {
	for _, pool := range d.now.Spec.Pools() {
		for _, f := range pool.Files {
			i := slices.IndexFunc(changes, func(change plan.Change) bool { return change.Subject == nodeconfig.LocalKey(f) })
			if content := d.now.Local[nodeconfig.LocalKey(f)].Content; i >= 0 && content != nil && changes[i].Details == nil {
				changes[i].Details = d.diff(pool.Name, f, *content)
			}
		}
	}
}

func (d localFileDiffer) diff(pool string, f spec.File, content string) []string {
	old := d.previous(pool, f)
	if isSecretFile(d.now.Spec, f) || isSecretFile(d.before.Spec, f) {
		return []string{secretNotShown}
	}
	if old.From == "" {
		return d.lines(old.Content, content)
	}
	if oldContent, found := d.readFromNodes(old); found {
		return d.lines(oldContent, content)
	}
	return []string{"(no diff is shown, because the previous content could not be read from a node)"}
}

// previous returns the file that the pool had at the same path, or an empty one.
func (d localFileDiffer) previous(pool string, f spec.File) spec.File {
	if _, known := d.before.Local[nodeconfig.LocalKey(f)]; known {
		return f
	}
	for _, old := range d.before.Spec.Pools() {
		if i := slices.IndexFunc(old.Files, func(other spec.File) bool { return other.Path == f.Path }); old.Name == pool && i >= 0 {
			return old.Files[i]
		}
	}
	return spec.File{}
}

// isSecretFile reports whether any pool marks the file's path or its source as secret.
func isSecretFile(cluster *spec.Cluster, f spec.File) bool {
	return slices.ContainsFunc(cluster.Pools(), func(pool spec.Pool) bool {
		return slices.ContainsFunc(pool.Files, func(other spec.File) bool { return other.Secret && (other.Path == f.Path || other.From == f.From) })
	})
}

// readFromNodes accepts only the content that kcl sent. A copy that was edited on a node may hold anything.
func (d localFileDiffer) readFromNodes(f spec.File) (content string, found bool) {
	holders := inventory.Where(d.nodes, func(n inventory.Node) bool {
		return slices.ContainsFunc(n.Files, func(other spec.File) bool { return nodeconfig.LocalKey(other) == nodeconfig.LocalKey(f) })
	})
	for _, n := range holders[:min(len(holders), nodesAskedForFile)] {
		placed := nodeconfig.PlacedFiles(n).Files
		path := placed[slices.IndexFunc(placed, func(other bootstrap.File) bool { return other.Path == f.Path || other.Target() == f.Path })].Path
		content, err := d.read(n.Name, path)
		// The caller shows nothing of a content that is too large, so that needs no check.
		if err == nil && (len(content) > largestDiffInput || bootstrap.File{Content: content}.Hash() == d.before.Local[nodeconfig.LocalKey(f)].SHA256) {
			return content, true
		}
	}
	return "", false
}

const (
	// largestDiffInput is the largest file whose diff a plan shows.
	largestDiffInput = 256 << 10
	longestPlanLine  = 200
	// mostDiffLines is the limit for one file, and mostPlanDiffLines for all files of a plan.
	mostDiffLines     = 60
	mostPlanDiffLines = 400

	secretNotShown = "(not shown, because it holds a secret)"
)

// textDiffer writes the diffs of a plan, without secrets and within a limit on their size.
type textDiffer struct {
	scrubber *redact.Scrubber
	// withheld holds the texts that were kept out of user-data, perhaps for a secret that only a colleague knows.
	withheld []string
	// shown counts the diff lines that the plan already has.
	shown int
}

// lines returns the unified diff of two texts, or one line that says why it is not shown.
func (d *textDiffer) lines(old, updated string) []string {
	for _, text := range []string{old, updated} {
		switch {
		case len(text) > largestDiffInput:
			return []string{fmt.Sprintf("(not shown, because it is larger than %d KiB)", largestDiffInput>>10)}
		case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
			return []string{"(not shown, because it is not text)"}
		case slices.Contains(d.withheld, text) || d.scrubber.Known(text) != text || redact.HoldsSecretObject(text):
			return []string{secretNotShown}
		}
	}
	var lines []string
	for line := range strings.Lines(udiff.Unified("old", "new", d.displayed(old), d.displayed(updated))) {
		lines = append(lines, shortened(strings.TrimSuffix(line, "\n")))
	}
	if len(lines) == 0 {
		return []string{"(the only differences are in secret values or in formatting)"}
	}
	lines = lines[2:] // The first two name the files.
	if room := max(min(mostDiffLines, mostPlanDiffLines-d.shown), 0); len(lines) > room {
		lines = append(lines[:room], fmt.Sprintf("(%d more lines are not shown)", len(lines)-room))
	}
	d.shown += len(lines)
	return lines
}

// displayed ends the last line, so that the diff has no remark about a missing line break.
func (d *textDiffer) displayed(text string) string {
	if text == "" {
		return ""
	}
	return strings.TrimSuffix(d.scrubber.Display(text), "\n") + "\n"
}

// manifestWithoutSecrets writes a manifest's objects as YAML, with only the name of each one that is or embeds a Secret.
func manifestWithoutSecrets(manifest string) string {
	objects, _ := addons.Parse(manifest) // A manifest that does not parse shows no object.
	var documents []string
	for _, object := range objects {
		text, err := yaml.Marshal(object.Object)
		if err != nil || redact.HoldsSecretObject(string(text)) {
			text = []byte("# " + addons.Name(object) + " is not shown.\n")
		}
		documents = append(documents, string(text))
	}
	return strings.Join(documents, "---\n")
}

func shortened(line string) string {
	if runes := []rune(line); len(runes) > longestPlanLine {
		return string(runes[:longestPlanLine]) + "…"
	}
	return line
}
