package diskimage

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"io"
)

// Hashes holds hexadecimal values by Glance's names for the algorithms: md5, sha256 and sha512.
type Hashes map[string]string

type hasher map[string]hash.Hash

func newHasher() hasher {
	return hasher{"md5": md5.New(), "sha256": sha256.New(), "sha512": sha512.New()}
}

func (h hasher) Write(p []byte) (int, error) {
	for _, each := range h {
		each.Write(p)
	}
	return len(p), nil
}

func (h hasher) sums() Hashes {
	sums := Hashes{}
	for name, each := range h {
		sums[name] = hex.EncodeToString(each.Sum(nil))
	}
	return sums
}

// copyAndHash copies until the end or an interrupt, and returns the hashes of what it copied.
func copyAndHash(ctx context.Context, to io.Writer, from io.Reader) (Hashes, error) {
	hashes := newHasher()
	_, err := io.CopyBuffer(io.MultiWriter(interruptible{ctx}, to, hashes), from, make([]byte, 256<<10))
	return hashes.sums(), err
}

type interruptible struct{ ctx context.Context }

func (i interruptible) Write(p []byte) (int, error) { return len(p), i.ctx.Err() }
