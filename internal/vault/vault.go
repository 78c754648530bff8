// Package vault writes and reads kcl's encrypted files. Each is a .tar.gz inside an age file, so `age -d FILE | tar xz` opens it
// without kcl. Its first member is a label that gives the format and the kind.
package vault

import (
	"encoding/json"
)

// Format is the newest layout that this kcl reads, and the one that it writes.
const Format = 1

// LabelName is the name of the first member.
const LabelName = "kcl.json"

// Kind says what a file is for.
type Kind string

// The kinds of file.
const (
	Backup Kind = "backup"
	Export Kind = "export"
)

const (
	maxLabel = 4 << 10
	maxFiles = 1 << 16
)

type label struct {
	Format int  `json:"format"`
	Kind   Kind `json:"kind"`
}

// Label returns the content of the first member, for scripts that write such a file with age and tar.
func Label(kind Kind) []byte {
	text, _ := json.Marshal(label{Format, kind}) // A number and a string always encode.
	return append(text, '\n')
}
