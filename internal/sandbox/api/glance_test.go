package api_test

import (
	"crypto/md5"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/rest"
)

func (s *session) queueImage(fields object) string {
	fields["container_format"] = "bare"
	return must(s.send(s.image, "POST", "images", fields))["id"].(string)
}

func (s *session) sendImage(id, data string) error {
	return imagedata.Upload(s.ctx, s.image, id, strings.NewReader(data)).Err
}

func (s *session) imageView(id string) object { return must(s.send(s.image, "GET", "images/"+id, nil)) }

func TestGlanceHashesAnUploadAndSizesOnlyWhatMatches(t *testing.T) {
	s := newCloud(t, api.Options{}).as(api.MemberCloud)
	// This is longer than any other request may be.
	qcow2 := "QFI\xfb" + strings.Repeat("\x00", 26) + "\x10\x00" + strings.Repeat("x", 200000)
	for _, c := range []struct{ format, data, virtualSize string }{{"qcow2", qcow2, "4096"}, {"qcow2", "<html>", "<nil>"}, {"raw", "<html>", "6"}} {
		id := s.queueImage(object{"disk_format": c.format})
		view := s.imageView(id)
		equal(t, "a new image", []any{view["status"], view["visibility"], view["size"], view["checksum"]}, []any{"queued", "shared", nil, nil})
		check(t, s.sendImage(id, c.data))
		view = s.imageView(id)
		equal(t, "an uploaded image", fmt.Sprintln(view["status"], view["size"], view["virtual_size"], view["checksum"], view["os_hash_algo"], view["os_hash_value"]),
			fmt.Sprintf("active %d %s %x sha512 %x\n", len(c.data), c.virtualSize, md5.Sum([]byte(c.data)), sha512.Sum512([]byte(c.data))))
		body := must(imagedata.Download(s.ctx, s.image, id).Extract())
		equal(t, "the same data", string(must(io.ReadAll(body))) == c.data, true)
		body.Close()
		refused(t, s.sendImage(id, "x"), 409, "from active to saving")
	}
}

func TestGlanceUndoesABrokenUpload(t *testing.T) {
	s := newCloud(t, api.Options{}).as(api.MemberCloud)
	id := s.queueImage(object{"disk_format": "raw"})
	begin := func() (*io.PipeWriter, <-chan error) {
		body, feed := io.Pipe()
		done := make(chan error, 1)
		go func() { done <- imagedata.Upload(s.ctx, s.image, id, body).Err }()
		must(feed.Write(make([]byte, 64<<10)))
		eventually(t, "saving", func() bool { return s.imageView(id)["status"] == "saving" })
		return feed, done
	}
	feed, _ := begin()
	refused(t, s.sendImage(id, "x"), 409, "from saving to saving")
	feed.CloseWithError(io.ErrClosedPipe)
	eventually(t, "queued", func() bool { return s.imageView(id)["status"] == "queued" })

	feed, done := begin()
	check(t, images.Delete(s.ctx, s.image, id).Err)
	feed.Close()
	refused(t, <-done, 410, "deleted during the upload")
	refused(t, errorOf(s.send(s.image, "POST", "images", object{"id": id})), 409, "already exists")
}

func TestGlanceRefusesBadRecords(t *testing.T) {
	s := newCloud(t, api.Options{}).as(api.MemberCloud)
	for text, c := range map[string]struct {
		status int
		body   object
	}{
		"read-only":       {403, object{"status": "active"}},
		"reserved":        {403, object{"os_glance_x": "y"}},
		"publicize_image": {403, object{"visibility": "public"}},
		"add_image":       {403, object{"owner": "someone"}},
		"disk formats":    {400, object{"disk_format": "tar"}},
		"os_version":      {400, object{"os_version": 12}},
		"not a UUID":      {400, object{"id": "x"}},
		"negative":        {400, object{"min_disk": -1}},
	} {
		refused(t, errorOf(s.send(s.image, "POST", "images", c.body)), c.status, text)
	}
	id := s.queueImage(object{"protected": true})
	refused(t, s.sendImage(id, "x"), 400, "must be set prior")
	refused(t, errorOf(s.send(s.image, "PUT", "images/"+id+"/file", object{})), 415, "content type")
	refused(t, images.Delete(s.ctx, s.image, id).Err, 403, "protected")
}

func TestGlanceKeepsProjectsApart(t *testing.T) {
	c := newCloud(t, api.Options{PageSize: 2})
	owner, other := c.as(api.MemberCloud), c.as(api.OtherCloud)
	own := owner.queueImage(object{"name": "own", "disk_format": "raw"})
	community := owner.queueImage(object{"name": "community", "disk_format": "raw", "visibility": "community"})
	owner.queueImage(object{"name": "hidden", "os_hidden": true})
	names := func(s *session, opts images.ListOpts) []string {
		return rest.Map(all(s, images.List(s.image, opts), images.ExtractImages), func(i images.Image) string { return i.Name })
	}
	equal(t, "the owner's list", names(owner, images.ListOpts{}), []string{"community", "own", "debian-12"})
	equal(t, "the hidden ones", names(owner, images.ListOpts{Hidden: true}), []string{"hidden"})
	equal(t, "another's list", names(other, images.ListOpts{}), []string{"debian-12"})
	equal(t, "the community's", names(other, images.ListOpts{Visibility: "community"}), []string{"community"})
	for id, status := range map[string]int{own: 404, community: 403} {
		refused(t, other.sendImage(id, "x"), status, "")
		refused(t, images.Delete(other.ctx, other.image, id).Err, status, "")
	}
	refused(t, imagedata.Download(other.ctx, other.image, own).Err, 404, "No image found")
}

type glanceCaller rest.Caller

func (c glanceCaller) Authenticate(*http.Request, rest.Endpoint) (rest.Caller, error) {
	return rest.Caller(c), nil
}

func TestGlanceTellsOtherServicesOfImages(t *testing.T) {
	const id = "6f1c1b0e-3a55-4c0b-9d5e-0d8a3f1f7c21"
	owner := rest.Caller{ProjectID: "p"}
	service := glance.New(glance.Config{Auth: glanceCaller(owner), Images: []glance.Image{{ID: "stock", Name: "stock"}}})
	service.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/image/v2/images", strings.NewReader(`{"id": "`+id+`", "name": "n", "min_disk": 3}`)))
	equal(t, "resources", service.Resources(), []rest.Resource{{Kind: "image", ID: id, Name: "n", Project: "p"}})
	image, _ := service.Lookup(owner, id)
	equal(t, "the image", image, glance.Image{ID: id, Name: "n", Status: glance.Queued, MinDisk: 3, Uploaded: true, Properties: map[string]string{}})
	_, foreign := service.Lookup(rest.Caller{ProjectID: "q"}, id)
	_, stock := service.Lookup(rest.Caller{ProjectID: "q"}, "stock")
	equal(t, "seen by another, stock seen, taken for a stock image", []bool{foreign, stock, image.BootName() == "n"}, []bool{false, true, false})
}
