package provision

import (
	"context"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions"

	"example.com/kcl/internal/cloud"
)

// The parts of Neutron that a cloud may lack.
const (
	extensionRouter        = "router"
	extensionSecurityGroup = "security-group"
	extensionPortSecurity  = "port-security"
)

func extensionShelf(s *cloud.Session) *shelf[string] {
	return &shelf[string]{
		kind: "extension of Neutron",
		list: func(ctx context.Context) (aliases []string, err error) {
			all, err := listAll(ctx, extensions.List(s.Network), extensions.ExtractExtensions)
			for _, extension := range all {
				aliases = append(aliases, extension.Alias)
			}
			return aliases, err
		},
		label: func(alias string) label { return label{id: alias} },
	}
}

// needing makes a shelf empty on a cloud that lacks its extension. A 404 alone
// does not prove that: a proxy may answer so.
func needing[T any](alias string, known *shelf[string], s *shelf[T]) *shelf[T] {
	list := s.list
	s.list = func(ctx context.Context) ([]T, error) {
		items, err := list(ctx)
		if cloud.Status(err) != http.StatusNotFound {
			return items, err
		}
		aliases, askErr := known.all(ctx)
		if askErr != nil || !slices.Contains(aliases, alias) {
			return nil, askErr
		}
		return nil, err
	}
	return s
}
