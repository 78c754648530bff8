package contract

import (
	"fmt"
	"net/http"
	"net/url"
)

// revisions checks the behaviour of Neutron that the cluster lock relies on.
func revisions(w *world, s site) {
	n := w.neutron
	port := s.port(object{"name": "free", "description": ownerTag, "fixed_ips": none(), "admin_state_up": false}).is(201)
	path := "ports/" + port.id()
	rename := func(revision, name string) reply {
		return n.with("If-Match", "revision_number="+revision).put(path, object{"port": object{"name": name}})
	}
	revisionIn := func(r reply) string { return fmt.Sprint(r.is(200).at("port.revision_number").data) }
	w.holds("a port needs no address, and is found by its owner tag", func() {
		port.has(object{"fixed_ips": none()})
		n.list("ports?admin_state_up=false&description="+url.QueryEscape(ownerTag), "ports").are("name", "free")
		_, err := http.ParseTime(n.get(path).header.Get("Date"))
		w.check(err)
	})
	w.holds("of two updates from one revision, the second is refused", func() {
		n.get("extensions/revision-if-match").is(200)
		read := revisionIn(n.get(path))
		next := revisionIn(rename(read, "first"))
		rename(read, "second").refused(412, "RevisionNumberConstraintFailed", "but current revision is "+next)
		n.get(path).at("port").has(object{"name": "first", "description": ownerTag})
		rename(next, "second").is(200)
		rename("latest", "third").refused(400, "BadRequest", "revision_number=<int>")
	})
}
