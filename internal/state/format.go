package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
)

// Format is the format of the records that kcl writes. kcl refuses a newer format, because it would drop the unknown fields.
//
//   - Format 2 added the node inventory, which a cluster got at its first operation.
//   - Format 3 added the encryption keys, the security and reliability settings, the nodes' data volumes, the agent, and the milestone CreateFinished.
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

var errNewerOS = errors.New("this release does not support that")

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
		return nil, failure.New(failure.Failed, "%s has format %d, and %w %d", path, header.Format, errNewerFormat, Format).WithCode(failure.CodeStateTooNew).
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
	migrate(&s.cluster, s.nodes, removed)
	for _, build := range s.cluster.Nodes().Builds {
		if _, err := distro.Lookup(build.OS); err != nil && build.OS != "" {
			return nil, failure.New(failure.Failed, "%s has a node whose operating system is %q, and %w", path, build.OS, errNewerOS).WithCode(failure.CodeStateTooNew).WithFix("Use the newer kcl that wrote it.")
		}
	}
	return s, nil
}
