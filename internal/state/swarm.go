package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
)

const swarmFile = "swarm.json"

type swarmRecord struct {
	ID string `json:"id"`
}

// SwarmID is empty until the cluster's swarm has formed. From then on it holds data.
func (s *Store) SwarmID() (string, error) {
	var record swarmRecord
	if err := readJSON(filepath.Join(s.dir, swarmFile), &record); !errors.Is(err, fs.ErrNotExist) {
		return record.ID, err
	}
	// An import that was interrupted may not have written the file yet.
	var incoming Copy
	if readJSON(filepath.Join(s.dir, incomingFile), &incoming) != nil || incoming.Files[swarmFile] == nil {
		return "", nil //nolint:nilerr // The store would not have opened if that file were damaged.
	}
	err := json.Unmarshal(incoming.Files[swarmFile], &record)
	return record.ID, err
}

// SaveSwarmID records the ID of the swarm that has formed.
func (s *Store) SaveSwarmID(id string) error {
	s.mu.Lock()
	defer s.finishUpdate()
	return s.save(swarmFile, swarmRecord{ID: id})
}
