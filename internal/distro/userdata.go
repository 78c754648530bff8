package distro

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/pki"
)

// MaxUserData is Nova's limit: 65,535 characters once in base64.
const MaxUserData = 49149

// defaultLevel is the level that gzip.DefaultCompression stands for.
const defaultLevel = 6

// ErrTooLarge means that Nova would refuse the user-data for its size.
var ErrTooLarge = errors.New("user-data is too large")

// Boot is everything that a server is given at its first boot.
type Boot struct {
	Hostname string
	// AuthorizedKey is the public key that kcl logs in with.
	AuthorizedKey string
	// OneTimeKey is the SSH host key until first contact. It is the only private
	// key that user-data ever holds.
	OneTimeKey pki.SSHKey
	Config     bootstrap.Config
}

// Render returns the user-data as text. Secret files are left out.
func (os OS) Render(boot Boot) ([]byte, error) {
	if err := boot.Config.Lint(); err != nil {
		return nil, err
	}
	boot.Config = boot.Config.Public()
	if os.Ignition {
		return ignition(os.User, boot)
	}
	return cloudInit(os.User, boot)
}

// UserData returns the bytes for Nova: the text, compressed if it would not fit.
func (os OS) UserData(boot Boot) ([]byte, error) { return new(Compressor).UserData(os, boot) }

// Compressor reuses gzip's large tables from one server to the next. Its zero value is usable, by one goroutine at a time.
type Compressor struct {
	// writers is indexed by compression level.
	writers [defaultLevel + 1]*gzip.Writer
}

// UserData is OS.UserData.
func (c *Compressor) UserData(os OS, boot Boot) ([]byte, error) {
	text, err := os.Render(boot)
	if err != nil || len(text) <= MaxUserData {
		return text, err
	}
	var packed []byte
	for _, level := range []int{gzip.BestSpeed, defaultLevel} {
		packed, err = c.compress(text, level)
		if err == nil && os.Ignition {
			packed, err = wrapIgnition(packed)
		}
		if err != nil || len(packed) <= MaxUserData {
			return packed, err
		}
	}
	return nil, fmt.Errorf("%w: it would be %d bytes when compressed, and Nova accepts %d", ErrTooLarge, len(packed), MaxUserData)
}

func (c *Compressor) compress(text []byte, level int) ([]byte, error) {
	var packed bytes.Buffer
	w := c.writers[level]
	if w == nil {
		w, _ = gzip.NewWriterLevel(nil, level) // The level is valid.
		c.writers[level] = w
	}
	w.Reset(&packed)
	_, err := w.Write(text)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, fmt.Errorf("compress user-data: %w", err)
	}
	return packed.Bytes(), nil
}
