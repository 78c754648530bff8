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
	// incomingFile holds a copy while it is being installed. As long as this file exists, it is the state.
	incomingFile = "incoming"
	// MaxCopySize limits the text of a copy, in bytes.
	MaxCopySize = 256 << 20
)

// Copy is a whole state as one value, as the control plane, an export and a backup hold it.
// Its files are kept as they were saved, so that fields which this kcl does not know survive.
type Copy struct {
	Lineage Lineage                    `json:"lineage"`
	Files   map[string]json.RawMessage `json:"files"`
}

// Cluster returns the cluster's record in the copy.
func (s Copy) Cluster() Cluster {
	store, err := decode("", s.Files)
	if err != nil {
		return Cluster{} // It was decoded before, when it was parsed or its store was opened.
	}
	return store.cluster
}

// Version returns the version of the copy's content.
func (s Copy) Version() Version { return s.Lineage.Version() }

// Text encodes the copy as one line of JSON.
func (s Copy) Text() ([]byte, error) {
	text, err := json.Marshal(s)
	return append(text, '\n'), err
}

// ParseCopy decodes a copy and checks all of it. source names it in errors.
func ParseCopy(source string, text []byte) (Copy, error) {
	var s Copy
	if err := json.Unmarshal(text, &s); err != nil {
		return s, unusable(source, err)
	}
	for name := range s.Files {
		if !recordName.MatchString(name) {
			return s, unusable(source, fmt.Errorf("it holds a file named %q", name))
		}
	}
	store, err := decode(source, s.Files)
	if errors.Is(err, errNewerFormat) || errors.Is(err, errNewerOS) {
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

// recordName matches the files that are part of the state. Logs, and what `kcl ssh --config` writes, are not.
var recordName = regexp.MustCompile(`^(` + nodesDir + `/)?[a-z0-9][a-z0-9-]*\.json$`)

// digestOf ignores whitespace, and the names that differ from one operator's clouds.yaml to another's.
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

// readRecords returns the state's files by their paths, which have forward slashes.
func readRecords(dir string) (map[string]json.RawMessage, error) {
	var incoming Copy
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
	for _, subdir := range []string{"", nodesDir} {
		entries, err := os.ReadDir(filepath.Join(dir, subdir))
		if err != nil && !os.IsNotExist(err) {
			return nil, diskError("read "+dir, err)
		}
		for _, entry := range entries {
			if name := path.Join(subdir, entry.Name()); recordName.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}
