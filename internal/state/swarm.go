package state

import (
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
	return "", nil
}

// SaveSwarmID records it.
func (s *Store) SaveSwarmID(id string) error {
	s.mu.Lock()
	defer s.unlockSaved()
	return s.save(swarmFile, swarmRecord{ID: id})
}
