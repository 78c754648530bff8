package glance

import (
	"crypto/md5"
	"crypto/sha512"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

const (
	dataType = "application/octet-stream"
	// sizeCap is far below Glance's default, to spare the host's disk.
	sizeCap = 16 << 30
)

// blob is an image's data, in a temporary file that is unlinked at once where the OS allows.
type blob struct {
	file        *os.File
	named       bool
	size        int64
	md5, sha512 string
}

func receive(body io.Reader) (*blob, error) {
	file, err := os.CreateTemp("", "kcl-glance-")
	if err != nil {
		return nil, err
	}
	b := &blob{file: file, named: os.Remove(file.Name()) != nil}
	weak, strong := md5.New(), sha512.New()
	if b.size, err = io.Copy(io.MultiWriter(file, weak, strong), body); err != nil {
		b.discard()
		return nil, err
	}
	b.md5, b.sha512 = hex.EncodeToString(weak.Sum(nil)), hex.EncodeToString(strong.Sum(nil))
	return b, nil
}

func (b *blob) discard() {
	if b == nil {
		return
	}
	if b.file.Close(); b.named {
		_ = os.Remove(b.file.Name()) // It is in the OS's temporary directory.
	}
}

// virtualSize is 0 unless the content is of the declared format. A mismatch is
// not refused, as it was not before OpenStack 2025.1.
func (b *blob) virtualSize(format string) int64 {
	var header [512]byte
	_, err := b.file.ReadAt(header[:], 0)
	switch {
	case format == "raw":
		return b.size
	case format == "qcow2" && err == nil && string(header[:4]) == "QFI\xfb":
		return max(int64(binary.BigEndian.Uint64(header[24:])), 0)
	}
	return 0
}

// streaming serves what the router cannot, because it reads bodies whole and holds the lock.
func (s *Service) streaming(handle func(http.ResponseWriter, *http.Request, rest.Caller) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(rest.RequestIDHeader, "req-"+uuid.NewString())
		caller, err := s.config.Auth.Authenticate(r, Endpoint())
		if err == nil {
			err = handle(w, r, caller)
		}
		if err == nil {
			return
		}
		refusal := &rest.Error{Status: http.StatusInternalServerError, Message: err.Error()}
		errors.As(err, &refusal)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(refusal.Status)
		_ = json.NewEncoder(w).Encode(errorBody(refusal)) // A client that has gone needs no answer.
	}
}

func (s *Service) upload(w http.ResponseWriter, r *http.Request, caller rest.Caller) error {
	if r.Header.Get("Content-Type") != dataType {
		return rest.Errorf(http.StatusUnsupportedMediaType, "Invalid content type %s", r.Header.Get("Content-Type"))
	}
	image, err := s.beginUpload(caller, r.PathValue("id"))
	if err != nil {
		return err
	}
	data, err := receive(http.MaxBytesReader(w, r.Body, sizeCap))
	if err := s.endUpload(image, data); err != nil {
		return err
	}
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return rest.Errorf(http.StatusRequestEntityTooLarge, "The incoming image is too large.")
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *Service) beginUpload(caller rest.Caller, id string) (*record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	image, err := s.findOwn(caller, id, "upload_image")
	switch {
	case err != nil:
		return nil, err
	case image.Status != Queued:
		return nil, rest.Conflict("Image status transition from %s to saving is not allowed", image.Status)
	case image.diskFormat == "" || image.containerFormat == "":
		return nil, rest.BadRequest("Properties disk_format, container_format must be set prior to saving data.")
	}
	image.Status, image.updated = Saving, time.Now().UTC()
	return image, nil
}

// endUpload takes the image back to queued if there is no data.
func (s *Service) endUpload(image *record, data *blob) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, exists := s.images.Get(image.ID); !exists {
		data.discard()
		return rest.Errorf(http.StatusGone, "Image %s could not be found after upload. The image may have been deleted during the upload.", image.ID)
	}
	image.Status, image.updated = Queued, time.Now().UTC()
	if data != nil {
		image.Status, image.data, image.Size, image.VirtualSize = Active, data, data.size, data.virtualSize(image.diskFormat)
	}
	return nil
}

func (s *Service) download(w http.ResponseWriter, r *http.Request, caller rest.Caller) error {
	data, err := s.dataOf(caller, r.PathValue("id"))
	if err != nil {
		return err
	}
	if data == nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	w.Header().Set("Content-Type", dataType)
	w.Header().Set("Content-Md5", data.md5)
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(data.file, 0, data.size))
	return nil
}

func (s *Service) dataOf(caller rest.Caller, id string) (*blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	image, err := s.find(caller, id)
	if err != nil {
		return nil, err
	}
	return image.data, nil
}
