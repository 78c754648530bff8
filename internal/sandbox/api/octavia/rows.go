package octavia

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

// kind is a resource's name in JSON.
type kind string

const (
	kindBalancer kind = "loadbalancer"
	kindListener kind = "listener"
	kindPool     kind = "pool"
	kindMember   kind = "member"
	kindMonitor  kind = "healthmonitor"
	kindPolicy   kind = "l7policy"
	kindRule     kind = "rule"
)

// plural is a kind's name for a list in JSON.
func (k kind) plural() string {
	if k == kindPolicy {
		return "l7policies"
	}
	return string(k) + "s"
}

// title is a kind's name in errors.
func (k kind) title() string {
	return map[kind]string{
		kindBalancer: "Load Balancer", kindListener: "Listener", kindPool: "Pool", kindMember: "Member", kindMonitor: "Health Monitor",
		kindPolicy: "L7Policy", kindRule: "L7Rule",
	}[k]
}

// row is a resource of any kind. Its JSON encoding holds its own attributes.
type row interface {
	base() *common
	labelled() *labels
	// related returns the attributes that derive from other rows.
	related(s *state) rest.Object
	// update applies a request whole, or not at all.
	update(s *state, raw json.RawMessage) error
}

// common holds what Octavia sets on every row.
type common struct {
	ID        string `json:"id"`
	ProjectID string `json:"project_id"`
	Status    string `json:"provisioning_status"`
	// Operating is as of the last view.
	Operating string  `json:"operating_status"`
	CreatedAt string  `json:"created_at"`
	UpdatedAt *string `json:"updated_at"`

	kind kind
	// lb is the load balancer that the row is, or is part of. pool is set on members and monitors, and policy on rules.
	lb     *balancer
	pool   *pool
	policy *policy
}

func (c *common) base() *common { return c }

func timestamp() string { return time.Now().UTC().Format("2006-01-02T15:04:05") }

func newCommon(k kind, projectID string) common {
	return common{ID: uuid.NewString(), ProjectID: projectID, Status: pendingCreate, CreatedAt: timestamp(), kind: k}
}

func (lb *balancer) newPart(k kind, in *pool) common {
	c := newCommon(k, lb.ProjectID)
	c.lb, c.pool = lb, in
	return c
}

// add stores a new row, if its project has room.
func (s *state) add(r row) error {
	if err := s.checkQuota(r.base().kind, r.base().ProjectID, 1); err != nil {
		return err
	}
	s.rows.Add(r.base().ID, r)
	return nil
}

// where returns the rows of one type that match.
func where[T row](s *state, match func(T) bool) []T {
	var found []T
	for _, r := range s.rows.All() {
		if typed, ok := r.(T); ok && match(typed) {
			found = append(found, typed)
		}
	}
	return found
}

// partsOf returns the rows of one type that belong to a load balancer. As row, that includes itself.
func partsOf[T row](s *state, lb *balancer) []T {
	return where(s, func(r T) bool { return r.base().lb == lb })
}

// inPool returns a pool's members, or its monitor, or both.
func inPool[T row](s *state, p *pool) []T {
	return where(s, func(r T) bool { return r.base().pool == p })
}

// find, unlike the other services, admits that another project's resource exists.
func find[T row](s *state, caller rest.Caller, k kind, id string) (T, error) {
	var none T
	r, ok := s.rows.Get(id)
	if !ok || r.base().kind != k {
		return none, rest.NotFound("%s %s not found.", k.title(), id)
	}
	if !caller.Owns(r.base().ProjectID) {
		return none, forbidden()
	}
	return r.(T), nil
}

// references is how one row names others.
func references[T row](rows ...T) []rest.Object {
	return rest.Map(rows, func(r T) rest.Object { return rest.Object{"id": r.base().ID} })
}

func attributes(r row) rest.Object {
	var object rest.Object
	encoded, _ := json.Marshal(r)        // Rows hold only what always encodes,
	_ = json.Unmarshal(encoded, &object) // and that decodes again.
	return object
}

func (s *viewService) view(r row) rest.Object {
	r.base().Operating = s.operatingStatus(r)
	view := attributes(r)
	view["tenant_id"] = r.base().ProjectID
	maps.Copy(view, r.related(s.state))
	return view
}
