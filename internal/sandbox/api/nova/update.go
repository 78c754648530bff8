package nova

import (
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

// updateServer changes a server's name or description. Its host name stays.
func (s *serverService) updateServer(r *rest.Request, srv *server) (rest.Reply, error) {
	var in struct{ Name, Description *string }
	if err := r.Decode("server", &in); err != nil {
		return rest.Reply{}, err
	}
	if in.Name != nil {
		if err := checkName(*in.Name); err != nil {
			return rest.Reply{}, err
		}
		srv.name = *in.Name
	}
	if in.Description != nil {
		srv.description = *in.Description
	}
	srv.updated = time.Now()
	return s.showServer(r, srv)
}
