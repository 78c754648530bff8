package snapshot

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"

	"example.com/kcl/internal/vault"
)

// A sealed copy is the output of `openssl enc -aes-256-ctr -pbkdf2`, followed by an HMAC-SHA256 of the snapshot's name,
// a newline and that output. openssl is the only encryption tool that every supported image has, and it has no
// authenticated mode. The HMAC covers the name so that an old copy cannot be passed off as a new one.
// kcl-snapshot-send.sh writes the same format.
const (
	sealedSuffix = ".sealed"
	saltMagic    = "Salted__"
	saltSize     = 8
	headerSize   = len(saltMagic) + saltSize
	iterations   = 10000
	keySize      = 32
)

// Keys encrypt and authenticate the copies of one cluster's snapshots. No worker has them.
type Keys struct {
	password string
	mac      []byte
}

// DeriveKeys derives the keys from a secret that the cluster keeps for its whole life.
func DeriveKeys(secret string) (Keys, error) {
	material, err := derive(secret, "kcl snapshot copies v1", 2*keySize)
	if err != nil {
		return Keys{}, err
	}
	return Keys{password: hex.EncodeToString(material[:keySize]), mac: material[keySize:]}, nil
}

func derive(secret, purpose string, size int) ([]byte, error) {
	if secret == "" {
		return nil, errors.New("the cluster's state lacks the key that protects copies of snapshots")
	}
	return hkdf.Key(sha256.New, []byte(secret), nil, purpose, size)
}

// paddedMACKey returns the inner or the outer key of RFC 2104.
func (k Keys) paddedMACKey(pad byte) string {
	padded := bytes.Repeat([]byte{pad}, sha256.BlockSize)
	for i, b := range k.mac {
		padded[i] ^= b
	}
	return string(padded)
}

func (k Keys) newMAC(name string) hash.Hash {
	mac := hmac.New(sha256.New, k.mac)
	mac.Write([]byte(name + "\n"))
	return mac
}

func (k Keys) newCipher(salt []byte) (cipher.Stream, error) {
	material, err := pbkdf2.Key(sha256.New, k.password, salt, iterations, keySize+aes.BlockSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(material[:keySize])
	if err != nil {
		return nil, err
	}
	return cipher.NewCTR(block, material[keySize:]), nil
}

// seal encrypts what write writes, as the copy of the named snapshot.
func (k Keys) seal(out io.Writer, name string, write func(io.Writer) error) error {
	salt := make([]byte, saltSize)
	rand.Read(salt)
	stream, err := k.newCipher(salt)
	if err != nil {
		return err
	}
	mac := k.newMAC(name)
	authenticated := io.MultiWriter(out, mac)
	if _, err := authenticated.Write(append([]byte(saltMagic), salt...)); err != nil {
		return err
	}
	if err := write(cipher.StreamWriter{S: stream, W: authenticated}); err != nil {
		return err
	}
	_, err = out.Write(mac.Sum(nil))
	return err
}

// open authenticates the whole of a sealed copy, and only then decrypts it for use.
func (k Keys) open(sealed io.ReaderAt, size int64, location, name string, use func(io.Reader) error) error {
	bodySize := size - int64(headerSize) - sha256.Size
	if bodySize < 0 {
		return vault.ErrTruncated.About(location+"/"+name, "")
	}
	mac, header, tag := k.newMAC(name), make([]byte, headerSize), make([]byte, sha256.Size)
	_, bodyErr := io.Copy(mac, io.NewSectionReader(sealed, 0, size-sha256.Size))
	_, headerErr := io.ReadFull(io.NewSectionReader(sealed, 0, size), header)
	_, tagErr := io.ReadFull(io.NewSectionReader(sealed, size-sha256.Size, sha256.Size), tag)
	if err := errors.Join(bodyErr, headerErr, tagErr); err != nil {
		return vault.ErrDamaged.About(location+"/"+name, err.Error())
	}
	if !hmac.Equal(tag, mac.Sum(nil)) {
		return vault.ErrDamaged.About(location+"/"+name, "it was altered, or this cluster's control plane did not write it")
	}
	stream, err := k.newCipher(header[len(saltMagic):])
	if err != nil {
		return err
	}
	return use(cipher.StreamReader{S: stream, R: io.NewSectionReader(sealed, int64(headerSize), bodySize)})
}
