package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

const (
	lineageFile = "lineage"
	// incomingFile holds a snapshot while its files are put in place. Until it is gone, it is the state.
	incomingFile = "incoming"
	// MaxSnapshot bounds the text of a snapshot, in bytes.
	MaxSnapshot = 256 << 20
)

// Snapshot is a whole state as one value. Its files are kept as they were
// saved, so that fields which this kcl does not know survive.
type Snapshot struct {
	Lineage Lineage                    `json:"lineage"`
	Files   map[string]json.RawMessage `json:"files"`
}

// Version is that of the content.
func (s Snapshot) Version() Version { return s.Lineage.Version() }

// Text is one line, which ParseSnapshot reads.
func (s Snapshot) Text() ([]byte, error) {
	text, err := json.Marshal(s)
	return append(text, '\n'), err
}

// ParseSnapshot checks a snapshot whole. The source names it in errors.
func ParseSnapshot(source string, text []byte) (Snapshot, error) {
	var s Snapshot
	if err := json.Unmarshal(text, &s); err != nil {
		return s, unusable(source, err)
	}
	for name := range s.Files {
		if !isRecord(name) {
			return s, unusable(source, fmt.Errorf("it holds a file named %q", name))
		}
	}
	store, err := decode(source, s.Files)
	if errors.Is(err, errNewerFormat) {
		return s, failure.New(failure.Refused, "%w", err)
	}
	if err != nil {
		return s, unusable(source, errors.New("its records cannot be read"))
	}
	if digest, err := digestOf(s.Files); err != nil || digest != s.Version().Digest {
		return s, unusable(source, errors.New("its content does not match its digest"))
	}
	if c := store.cluster; !spec.ValidName(c.Name) || !regexp.MustCompile(`^[0-9a-f]+$`).MatchString(c.ID) {
		return s, unusable(source, errors.New("it names no cluster"))
	}
	return s, nil
}

func unusable(source string, err error) error {
	return failure.New(failure.BadInput, "%s is damaged: %w", source, err).WithFix("Nothing was changed. Get a new `kcl export`, or use `kcl recover`.")
}

// isRecord reports whether a file of that name is part of the state. Logs and what `kcl ssh --config` writes are not.
func isRecord(name string) bool { return recordName.MatchString(name) }

var recordName = regexp.MustCompile(`^(` + nodesDir + `/)?[a-z0-9][a-z0-9-]*\.json$`)

// digestOf leaves out layout, and the names that differ from one member's clouds.yaml to another's.
func digestOf(files map[string]json.RawMessage) (string, error) {
	trees := map[string]map[string]any{}
	for name, text := range files {
		var tree map[string]any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&tree); err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		trees[name] = tree
	}
	place, _ := trees[clusterFile]["cloud"].(map[string]any)
	delete(place, "entry")
	delete(place, "projectName")
	text, err := json.Marshal(trees)
	return fmt.Sprintf("%.8x", sha256.Sum256(text)), err
}

// readRecords returns the state's files, by slash path.
func readRecords(dir string) (map[string]json.RawMessage, error) {
	var incoming Snapshot
	if err := readJSON(filepath.Join(dir, incomingFile), &incoming); !errors.Is(err, fs.ErrNotExist) {
		return incoming.Files, err
	}
	names, err := recordNames(dir)
	if err != nil {
		return nil, err
	}
	files := map[string]json.RawMessage{}
	for _, name := range names {
		// A run in another process may have just removed a node.
		switch text, err := os.ReadFile(filepath.Join(dir, name)); {
		case err == nil:
			files[name] = text
		case !os.IsNotExist(err):
			return nil, diskError("read the cluster's state", err)
		}
	}
	if files[clusterFile] == nil {
		return nil, diskError("read the cluster's state", &fs.PathError{Op: "open", Path: filepath.Join(dir, clusterFile), Err: fs.ErrNotExist})
	}
	return files, nil
}

func recordNames(dir string) (names []string, err error) {
	for _, folder := range []string{"", nodesDir} {
		entries, err := os.ReadDir(filepath.Join(dir, folder))
		if err != nil && !os.IsNotExist(err) {
			return nil, diskError("read "+dir, err)
		}
		for _, entry := range entries {
			if name := path.Join(folder, entry.Name()); isRecord(name) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// Shared reports whether the state has ever been given to a node or a colleague, or came from one.
func (s *Store) Shared() bool {
	_, lineageErr := os.Stat(filepath.Join(s.dir, lineageFile))
	_, incomingErr := os.Stat(filepath.Join(s.dir, incomingFile))
	return lineageErr == nil || incomingErr == nil
}

// Snapshot reads what is on disk. Whatever was saved since the last Seal counts as one more version.
func (s *Store) Snapshot() (Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return readSnapshot(s.dir)
}

func readSnapshot(dir string) (s Snapshot, err error) {
	if err := readJSON(filepath.Join(dir, incomingFile), &s); !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if err := readJSON(filepath.Join(dir, lineageFile), &s.Lineage); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if s.Files, err = readRecords(dir); err != nil {
		return s, err
	}
	digest, err := digestOf(s.Files)
	if err != nil {
		return s, damaged(dir, err)
	}
	s.Lineage = s.Lineage.leadingTo(digest)
	return s, nil
}

// Seal is Snapshot for a state that others will see: later versions will show
// that they were made from this one. The caller holds the lock.
func (s *Store) Seal() (Snapshot, error) { return s.SealAbove(0) }

// SealAbove is Seal with a serial beyond the given one, so that this state outranks one that is being given up.
func (s *Store) SealAbove(serial int) (Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := finishInstall(s.dir); err != nil {
		return Snapshot{}, err
	}
	snapshot, err := readSnapshot(s.dir)
	if err != nil {
		return snapshot, err
	}
	for len(snapshot.Lineage) <= serial {
		snapshot.Lineage = append(snapshot.Lineage, snapshot.Version().Digest)
	}
	return snapshot, writeJSON(filepath.Join(s.dir, lineageFile), snapshot.Lineage)
}
