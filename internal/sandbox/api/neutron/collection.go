package neutron

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// collection is one kind of resource: its rows, and what sets it apart from the other kinds.
// Its methods are the part of the API that all kinds share.
type collection[T resource] struct {
	rest.Table[T]
	// name is the resource's in JSON, title its exceptions', and limit its quota.
	name, title string
	limit       int
	// notFound, if set, words a 404 otherwise than most, with a verb for the ID.
	notFound string
	// absent lists the attributes of extensions that this Neutron lacks.
	absent []string

	// create checks a request and stores the new row, with base as its standard attributes.
	create func(caller rest.Caller, base standard, raw json.RawMessage) (T, error)
	// update, if set, applies everything but the name and description, or else nothing.
	update func(caller rest.Caller, row T, raw json.RawMessage) error
	// remove deletes a row, unless it is in use.
	remove func(row T) error
	// shared, if set, says which rows every project sees.
	shared func(row T) bool
	// seenBy, if set, says which other callers see a row.
	seenBy func(caller rest.Caller, row T) bool
	// refresh, if set, fills in the attributes that derive from other rows.
	refresh func(row T)
	// undo, if set, allows bulk requests. It takes back a row when a later one is refused.
	undo func(row T)
	// checkBulk, if set, looks at a bulk request as a whole.
	checkBulk func(raws []json.RawMessage) error
}

func (c *collection[T]) plural() string { return c.name + "s" }

func (c *collection[T]) route(rt *rest.Router, config Config) {
	path := "/v2.0/" + strings.ReplaceAll(c.plural(), "_", "-")
	rt.Handle("POST "+path, c.post)
	rt.Handle("GET "+path, func(r *rest.Request) (rest.Reply, error) { return c.list(r, config.PageSize) })
	rt.Handle("GET "+path+"/{id}", c.show)
	rt.Handle("DELETE "+path+"/{id}", c.withOwned("delete", c.destroy))
	if c.update == nil {
		return
	}
	rt.Handle("PUT "+path+"/{id}", c.withOwned("update", ifMatching(!config.NoIfMatch, c.put)))
	for pattern, h := range tagRoutes(path + "/{id}/tags") {
		rt.Handle(pattern, c.withOwned("update", func(r *rest.Request, row T) (rest.Reply, error) {
			return h(r, row.attributes())
		}))
	}
}

func (c *collection[T]) store(row T) T {
	c.Add(row.attributes().ID, row)
	return row
}

func (c *collection[T]) visible(caller rest.Caller, row T) bool {
	return caller.Owns(row.attributes().ProjectID) || (c.shared != nil && c.shared(row)) || (c.seenBy != nil && c.seenBy(caller, row))
}

// find returns a row that the caller may see. Other projects' rows do not seem to exist.
func (c *collection[T]) find(caller rest.Caller, id string) (T, error) {
	row, ok := c.Get(id)
	if !ok || !c.visible(caller, row) {
		var none T
		return none, refuse(http.StatusNotFound, c.title+"NotFound", cmp.Or(c.notFound, c.title+" %s could not be found."), id)
	}
	return row, nil
}

// owned returns a row that the caller may change, or else names the policy rule that forbids it.
func (c *collection[T]) owned(caller rest.Caller, id, rule string) (T, error) {
	row, err := c.find(caller, id)
	if err == nil && !caller.Owns(row.attributes().ProjectID) {
		err = disallowed(rule)
	}
	return row, err
}

func (c *collection[T]) withOwned(verb string, h func(*rest.Request, T) (rest.Reply, error)) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		row, err := c.owned(r.Caller, r.PathValue("id"), verb+"_"+c.name)
		if err != nil {
			return rest.Reply{}, err
		}
		return h(r, row)
	}
}

// view returns a row as the API shows it.
func (c *collection[T]) view(row T) rest.Object {
	if c.refresh != nil {
		c.refresh(row)
	}
	return c.attributesOf(row)
}

func (c *collection[T]) usage(projectID string) (name string, used, limit int) {
	return c.name, len(c.Where(func(row T) bool { return row.attributes().ProjectID == projectID })), c.limit
}

func (c *collection[T]) checkQuota(projectID string, wanted int) error {
	if _, used, limit := c.usage(projectID); limit >= 0 && used+wanted > limit {
		return conflict("OverQuota", "Quota exceeded for resources: ['%s'].", c.name)
	}
	return nil
}

func (c *collection[T]) resources() []rest.Resource {
	owned := c.Where(func(row T) bool { return row.attributes().ProjectID != "" })
	return rest.Map(owned, func(row T) rest.Resource {
		a := row.attributes()
		return rest.Resource{Kind: c.name, ID: a.ID, Name: a.Name, Project: a.ProjectID}
	})
}

func (c *collection[T]) post(r *rest.Request) (rest.Reply, error) {
	var raws []json.RawMessage
	if c.undo != nil && r.Decode(c.plural(), &raws) == nil {
		return c.postBulk(r.Caller, raws)
	}
	var raw json.RawMessage
	if err := r.Decode(c.name, &raw); err != nil {
		return rest.Reply{}, err
	}
	base, err := c.admit(r.Caller, raw, 1)
	if err != nil {
		return rest.Reply{}, err
	}
	row, err := c.create(r.Caller, base, raw)
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.Created(rest.Object{c.name: c.view(row)})
}

// admit reads the standard attributes of a new row, and checks that its project has room for count rows.
func (c *collection[T]) admit(caller rest.Caller, raw json.RawMessage, count int) (standard, error) {
	var in creation
	if err := json.Unmarshal(raw, &in); err != nil {
		return standard{}, rest.BadRequest("Invalid input for %s. Reason: %v.", c.name, err)
	}
	if err := c.refuseAbsent(raw); err != nil {
		return standard{}, err
	}
	base, err := in.standard(caller)
	if err != nil {
		return standard{}, err
	}
	return base, c.checkQuota(base.ProjectID, count)
}

func (c *collection[T]) postBulk(caller rest.Caller, raws []json.RawMessage) (rest.Reply, error) {
	if len(raws) == 0 {
		return rest.Reply{}, rest.BadRequest("Resources required")
	}
	if c.checkBulk != nil {
		if err := c.checkBulk(raws); err != nil {
			return rest.Reply{}, err
		}
	}
	var made []T
	for i, raw := range raws {
		var row T
		base, err := c.admit(caller, raw, len(raws)-i)
		if err == nil {
			row, err = c.create(caller, base, raw)
		}
		if err != nil {
			for _, earlier := range made {
				c.undo(earlier)
			}
			return rest.Reply{}, err
		}
		made = append(made, row)
	}
	return rest.Created(rest.Object{c.plural(): rest.Map(made, c.view)})
}

func (c *collection[T]) show(r *rest.Request) (rest.Reply, error) {
	row, err := c.find(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{c.name: c.view(row)})
}

func (c *collection[T]) put(r *rest.Request, row T) (rest.Reply, error) {
	var raw json.RawMessage
	var in labels
	for _, target := range []any{&raw, &in} {
		if err := r.Decode(c.name, target); err != nil {
			return rest.Reply{}, err
		}
	}
	if err := cmp.Or(in.check(), c.refuseAbsent(raw)); err != nil {
		return rest.Reply{}, err
	}
	if err := c.update(r.Caller, row, raw); err != nil {
		return rest.Reply{}, err
	}
	in.apply(row.attributes())
	row.attributes().touch()
	return rest.OK(rest.Object{c.name: c.view(row)})
}

func (c *collection[T]) destroy(_ *rest.Request, row T) (rest.Reply, error) {
	if err := c.remove(row); err != nil {
		return rest.Reply{}, err
	}
	return rest.NoContent()
}
