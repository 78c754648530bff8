// Package snapshot takes, verifies, replicates and restores snapshots of a cluster's etcd.
//
// A snapshot is a .tar.gz that holds vault's label, an Info and etcd's database. A control-plane node keeps its own snapshots
// unencrypted. A copy on a worker or on the user's machine is sealed with the cluster's Keys. A copy in object storage is encrypted
// with age. A backup is such an age file that also holds the cluster's state.
package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/vault"
)

// The members of an archive. kcl-snapshot.sh knows the first two.
const (
	infoName     = "snapshot.json"
	databaseName = "etcd.db"
	stateName    = "state.json"
)

const (
	maxInfo  = 64 << 10
	maxState = 256 << 20
	// maxDatabase is well over the 8 GiB that etcd recommends as its maximum.
	maxDatabase = 32 << 30
	// A database consists of whole pages, so its size is a multiple of sector.
	sector = 512
)

// Info identifies the cluster, the node and the versions that a snapshot comes from.
type Info struct {
	ClusterID string `json:"clusterID"`
	Cluster   string `json:"cluster"`
	Node      string `json:"node"`
	// Taken is a moment just before the snapshot began.
	Taken time.Time `json:"taken"`
	// Kubernetes is empty if the node had no API server.
	Kubernetes string `json:"kubernetes"`
	Etcd       string `json:"etcd"`
	// Settings is the digest of the software for which the cluster-wide settings in the snapshot were written.
	Settings string `json:"settings"`
}

// Archive is a snapshot that has been read and verified completely.
type Archive struct {
	Info
	// State is nil unless `kcl backup` wrote the archive.
	State []byte
	// Size and Digest describe the database.
	Size   int64
	Digest string
}

// Write adds a snapshot to a file, and fails if the database does not match its checksum.
func Write(w *vault.Writer, info Info, state []byte, size int64, database io.Reader) error {
	text, err := json.Marshal(info)
	if err != nil {
		return err
	}
	w.Add(infoName, append(text, '\n'))
	w.Add(stateName, state)
	check := newChecker(size)
	if err := w.Copy(databaseName, size, io.TeeReader(database, check)); err != nil {
		return err
	}
	if !check.matches() {
		return failure.New(failure.Transient, "the snapshot that etcd on %s sent does not match its checksum", info.Node)
	}
	return nil
}

// Read verifies a whole archive, encrypted or not, and copies its database. The name is for messages.
func Read(stream io.Reader, name string, key vault.Identities, database io.Writer) (*Archive, error) {
	r, err := vault.NewAnyReader(stream, name, vault.Backup, key)
	if err != nil {
		return nil, err
	}
	a := &Archive{}
	for {
		member, size, err := r.Next()
		switch {
		case errors.Is(err, io.EOF) && (a.ClusterID == "" || a.Taken.IsZero() || a.Digest == ""):
			return nil, vault.ErrDamaged.About(name, "it lacks the snapshot or its metadata")
		case errors.Is(err, io.EOF):
			return a, nil
		case err != nil:
		case member == infoName:
			err = a.readInfo(r, name)
		case member == stateName:
			a.State, err = r.Bytes(maxState)
		case member == databaseName:
			err = a.readDatabase(r, name, size, database)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (a *Archive) readInfo(r *vault.Reader, name string) error {
	text, err := r.Bytes(maxInfo)
	if err == nil && json.Unmarshal(text, &a.Info) != nil {
		return vault.ErrDamaged.About(name, infoName+" cannot be read")
	}
	return err
}

func (a *Archive) readDatabase(r io.Reader, name string, size int64, out io.Writer) error {
	if size > maxDatabase {
		return vault.ErrTooLarge.About(name, "")
	}
	check := newChecker(size)
	if _, err := io.Copy(io.MultiWriter(check, out), r); err != nil {
		return err
	}
	if !check.matches() {
		return vault.ErrDamaged.About(name, "etcd's database does not match its checksum")
	}
	a.Size, a.Digest = size, fmt.Sprintf("%x", check.trailer)
	return nil
}

// checker verifies a database against the SHA-256 that follows it.
type checker struct {
	size, seen int64
	hash       hash.Hash
	trailer    []byte
}

func newChecker(size int64) *checker { return &checker{size: size, hash: sha256.New()} }

func (c *checker) Write(p []byte) (int, error) {
	body := min(max(c.size-sha256.Size-c.seen, 0), int64(len(p)))
	c.hash.Write(p[:body])
	c.trailer = append(c.trailer, p[body:]...)
	c.seen += int64(len(p))
	return len(p), nil
}

func (c *checker) matches() bool {
	return c.size > sector && c.size%sector == sha256.Size && bytes.Equal(c.trailer, c.hash.Sum(nil))
}
