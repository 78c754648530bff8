package octavia

import (
	"encoding/json"
	"strconv"

	"example.com/kcl/internal/sandbox/api/rest"
)

// collection is the part of the API that all kinds share.
type collection struct {
	state *state
	views *viewService
	tasks *taskService
	kind  kind
	// blank shows which attributes the kind has.
	blank row
	// create checks a request and stores the new row.
	create func(r *rest.Request, raw json.RawMessage) (row, error)
}

func (c collection) route(rt *rest.Router, path string) {
	rt.Handle("POST "+path, c.post)
	rt.Handle("GET "+path, c.list)
	rt.Handle("GET "+path+"/{id}", c.with(c.show))
	rt.Handle("PUT "+path+"/{id}", c.with(c.put))
	rt.Handle("DELETE "+path+"/{id}", c.with(c.destroy))
}

func (c collection) with(h func(*rest.Request, row) (rest.Reply, error)) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		found, err := find[row](c.state, r.Caller, c.kind, r.PathValue("id"))
		if err != nil {
			return rest.Reply{}, err
		}
		if b := found.base(); c.kind == kindMember && b.pool.ID != r.PathValue("pool") || c.kind == kindRule && b.policy.ID != r.PathValue("policy") {
			return rest.Reply{}, rest.NotFound("%s %s not found.", c.kind.title(), b.ID)
		}
		return h(r, found)
	}
}

func (c collection) post(r *rest.Request) (rest.Reply, error) {
	var raw json.RawMessage
	if err := r.Decode(string(c.kind), &raw); err != nil {
		return rest.Reply{}, err
	}
	made, err := c.create(r, raw)
	if err != nil {
		return rest.Reply{}, err
	}
	c.tasks.begin(made.base().lb)
	view := c.views.view(made)
	if lb, ok := made.(*balancer); ok {
		c.views.expand(lb, view)
	}
	return rest.Created(rest.Object{string(c.kind): view})
}

func (c collection) show(_ *rest.Request, found row) (rest.Reply, error) {
	return rest.OK(rest.Object{string(c.kind): c.views.view(found)})
}

func (c collection) put(r *rest.Request, found row) (rest.Reply, error) {
	var raw json.RawMessage
	if err := r.Decode(string(c.kind), &raw); err != nil {
		return rest.Reply{}, err
	}
	if err := checkMutable(found); err != nil {
		return rest.Reply{}, err
	}
	if err := found.update(c.state, raw); err != nil {
		return rest.Reply{}, err
	}
	found.base().Status = pendingUpdate
	c.tasks.begin(found.base().lb)
	return c.show(r, found)
}

func (c collection) destroy(r *rest.Request, found row) (rest.Reply, error) {
	b := found.base()
	cascade, _ := strconv.ParseBool(r.URL.Query().Get("cascade")) // Absent is false.
	if c.kind == kindBalancer && !cascade && len(partsOf[row](c.state, b.lb)) > 1 {
		return rest.Reply{}, invalid("Cannot delete Load Balancer %s - it has children", b.ID)
	}
	if err := c.state.checkNoPolicyUses(b.ID); err != nil {
		return rest.Reply{}, err
	}
	if err := checkMutable(found); err != nil && (c.kind != kindBalancer || b.Status != failed) {
		return rest.Reply{}, err
	}
	b.Status = pendingDelete
	c.tasks.begin(b.lb)
	return rest.NoContent()
}
