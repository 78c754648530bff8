package contract

import (
	"crypto/md5"
	"crypto/sha512"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/uuid"
)

func (w *world) queueImage(more object) string {
	w.t.Helper()
	return w.glance.post("images", merged(object{"container_format": "bare", "disk_format": "raw"}, more)).is(201).id()
}

func (s session) upload(image, data string) reply {
	s.glance.w.t.Helper()
	return s.glance.put("images/"+image+"/file", strings.NewReader(data))
}

func (w *world) newImage(more object) string {
	w.t.Helper()
	id := w.queueImage(more)
	w.upload(id, "data").is(204)
	return id
}

// qcow2 is a header, in more data than any request but an upload may hold.
func qcow2(virtualSize uint64) string {
	data := make([]byte, 200000)
	copy(data, "QFI\xfb\x00\x00\x00\x03")
	binary.BigEndian.PutUint64(data[24:], virtualSize)
	return string(data)
}

func images(w *world) {
	g := w.glance
	w.holds("the stock image is found by ID only, and is not a member's to delete", func() {
		g.get("images/" + w.debian()).has(object{"os_distro": "debian", "os_version": "12", "architecture": "x86_64", "status": "active", "visibility": "public"})
		g.list("images?name=debian", "images").count(0)
		g.get("images/debian-12").refused(404, "Not Found", "No image found")
		g.delete("images/"+w.debian()).refused(403, "Forbidden", "")
	})
	w.holds("projects are kept apart, in pages", func() {
		own, community := w.queueImage(object{"name": "own"}), w.queueImage(object{"name": "community", "visibility": "community"})
		w.queueImage(object{"name": "hidden", "os_hidden": true})
		other := w.as(w.Other)
		g.get("images?limit=1000").at("images").count(PageSize)
		g.list("images?limit=1000", "images").are("name", "community", "own", "debian-12")
		g.list("images?os_hidden=true", "images").are("name", "hidden")
		other.glance.list("images", "images").are("name", "debian-12")
		other.glance.list("images?visibility=community", "images").where("id", community).count(1)
		for id, status := range map[string]int{own: 404, community: 403} {
			other.upload(id, "x").is(status)
			other.glance.delete("images/" + id).is(status)
		}
		other.glance.get("images/"+own+"/file").refused(404, "Not Found", "No image found")
		g.delete("images/" + community).is(204)
	})
	w.holds("an image takes an ID and properties, and that ID is spent for good", func() {
		fields := object{"id": uuid.NewString(), "name": "n", "kcl_mark": ownerTag, "min_disk": 3}
		image := "images/" + g.post("images", fields).is(201).has(fields).
			has(object{"status": "queued", "visibility": "shared", "size": nil, "checksum": nil, "owner": w.projectID}).id()
		g.get(image + "/file").is(204)
		g.post("images", fields).refused(409, "Conflict", "already exists")
		g.delete(image).is(204)
		g.delete(image).refused(404, "Not Found", "")
		g.post("images", fields).refused(409, "Conflict", "already exists")
	})
	w.holds("bad records are refused", func() {
		g.post("images", object{"status": "active"}).refused(403, "Forbidden", "read-only")
		g.post("images", object{"os_glance_x": "y"}).refused(403, "Forbidden", "reserved")
		g.post("images", object{"visibility": "public"}).refused(403, "Forbidden", "publicize_image")
		g.post("images", object{"owner": "someone"}).refused(403, "Forbidden", "")
		for _, fields := range []object{{"disk_format": "tar"}, {"os_version": 12}, {"id": "x"}, {"min_disk": -1}} {
			g.post("images", fields).refused(400, "Bad Request", "")
		}
		id := w.queueImage(object{"protected": true, "disk_format": absent})
		w.upload(id, "x").refused(400, "Bad Request", "must be set prior")
		g.put("images/"+id+"/file", object{}).is(415)
		g.delete("images/"+id).refused(403, "Forbidden", "protected")
	})
	uploads(w)
}

func uploads(w *world) {
	g := w.glance
	w.holds("an upload is hashed, is taken once, and is served in ranges", func() {
		data := qcow2(4096)
		id := w.queueImage(object{"disk_format": "qcow2"})
		w.upload(id, data).is(204)
		g.get("images/" + id).has(object{
			"status": "active", "size": len(data), "virtual_size": 4096, "checksum": fmt.Sprintf("%x", md5.Sum([]byte(data))),
			"os_hash_algo": "sha512", "os_hash_value": fmt.Sprintf("%x", sha512.Sum512([]byte(data))),
		})
		w.upload(id, "x").refused(409, "Conflict", "from active to saving")
		value{w, "the data", g.get("images/"+id+"/file").is(200).body == data}.has(true)
		value{w, "a range", g.with("Range", "bytes=1-2").get("images/" + id + "/file").is(206).body}.has("FI")
	})
	w.holds("a web page passes for any format", func() {
		for format, size := range (object{"qcow2": nil, "raw": 6}) {
			id := w.queueImage(object{"disk_format": format})
			w.upload(id, "<html>").is(204)
			g.get("images/" + id).has(object{"status": "active", "virtual_size": size})
		}
	})
	// begin leaves an upload half done. Its reply has no status if the call failed.
	begin := func(id string) (*io.PipeWriter, <-chan reply) {
		body, feed := io.Pipe()
		done := make(chan reply, 1)
		w.t.Cleanup(func() { feed.Close() })
		go func() {
			r, _ := g.try(http.MethodPut, "images/"+id+"/file", body)
			done <- r
		}()
		_, err := feed.Write(make([]byte, 128<<10))
		w.check(err)
		g.await("images/"+id, "status", "queued", "saving")
		return feed, done
	}
	w.holds("a broken upload is undone", func() {
		id := w.queueImage(nil)
		feed, _ := begin(id)
		w.upload(id, "x").refused(409, "Conflict", "from saving to saving")
		feed.CloseWithError(io.ErrClosedPipe)
		g.await("images/"+id, "status", "saving", "queued")
	})
	w.holds("an image can be deleted during its upload", func() {
		id := w.queueImage(nil)
		feed, done := begin(id)
		g.delete("images/" + id).is(204)
		feed.Close()
		(<-done).refused(410, "Gone", "deleted during the upload")
	})
}
