package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/failure"
)

// Format is the format of the records that kcl writes. kcl refuses a newer format, because it would drop the unknown fields.
//
//   - Format 2 added the node inventory, which a cluster got at its first operation.
//   - Format 3 added the encryption keys, the security and reliability settings, and the milestone CreateFinished.
//
// An older record is migrated in memory when it is read. The files, and so the state's version, change only when a run saves it.
// A migration must be deterministic, so that two operators who migrate the same version do not diverge.
const Format = 3

var errNewerFormat = errors.New("this kcl reads up to")

func load(dir string) (*Store, error) {
	files, err := readRecords(dir)
	if err != nil {
		return nil, err
	}
	return decode(dir, files)
}

// decode builds a store from the text of a state's records. dir is used in errors, and for later saves.
func decode(dir string, files map[string]json.RawMessage) (*Store, error) {
	s := &Store{dir: dir, nodes: map[string]Node{}}
	path := filepath.Join(dir, clusterFile)
	// The format is read first and by itself, since a newer one may not fit today's types.
	var header struct{ Format int }
	if err := json.Unmarshal(files[clusterFile], &header); err != nil {
		return nil, damaged(path, err)
	}
	if header.Format > Format {
		return nil, failure.New(failure.Failed, "%s has format %d, and %w %d", path, header.Format, errNewerFormat, Format).
			WithFix("Use the newer kcl that wrote it.")
	}
	var removed removedFields
	if err := cmp.Or(json.Unmarshal(files[clusterFile], &s.cluster), json.Unmarshal(files[clusterFile], &removed)); err != nil {
		return nil, damaged(path, err)
	}
	if c := s.cluster; c.Format < 1 || c.ID == "" || c.Spec == nil || c.Defaults == nil || c.Inventory != nil && !c.Inventory.isConsistent() {
		return nil, damaged(path, errors.New("fields are missing"))
	}
	for file, text := range files {
		if name, ok := strings.CutPrefix(file, nodesDir+"/"); ok {
			var n Node
			if err := json.Unmarshal(text, &n); err != nil {
				return nil, damaged(filepath.Join(dir, file), err)
			}
			s.nodes[strings.TrimSuffix(name, ".json")] = n
		}
	}
	migrate(&s.cluster, removed)
	addInventoryOnceCreated(&s.cluster, s.nodes)
	return s, nil
}

// removedFields are the fields of older formats that only a migration reads.
type removedFields struct {
	Choices struct {
		// Addons.Offered is false if the cluster was created by a release that had no add-ons.
		Addons struct{ Offered bool }
	}
}

func migrate(c *Cluster, removed removedFields) {
	// Before CreateFinished existed, any value of Verified meant that the create had finished.
	if c.VerifiedServers != "" {
		c.Milestones = cloneOrEmpty(c.Milestones)
		c.Milestones[CreateFinished] = true
	}
	// An update and a restore used these values to ask for another verify.
	if c.VerifiedServers == "outdated" || strings.HasPrefix(c.VerifiedServers, "restore ") {
		c.VerifiedServers = ""
	}
	// A release without add-ons accepted these keys and ignored them. They are dropped, so that the saved file says what the cluster has.
	if c.Format < 3 && !removed.Choices.Addons.Offered && c.Reached(KubeadmStarted, WorkerJoined) {
		dropIfIgnored(c.Choices.Addons.CloudController, &c.Spec.Addons.CloudController, &c.Defaults.Addons.CloudController)
		dropIfIgnored(c.Choices.Addons.CinderCSI, &c.Spec.Addons.CinderCSI, &c.Defaults.Addons.CinderCSI)
	}
	c.Format = Format
}

// dropIfIgnored unsets a key that asks for an add-on which is not installed, in the file and in its defaults.
func dropIfIgnored(installed bool, inFile, inDefaults **bool) {
	if installed || *inFile == nil || !**inFile {
		return
	}
	if *inDefaults != nil && **inDefaults {
		*inDefaults = nil
	}
	*inFile = *inDefaults
}
