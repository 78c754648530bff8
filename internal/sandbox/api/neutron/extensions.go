package neutron

import (
	"encoding/json"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

// extensionService serves the list of API extensions.
type extensionService struct{ traits Traits }

func (s *extensionService) extensions() []rest.Object {
	aliases := []string{
		"external-net", "filter-validation", "net-mtu", "net-mtu-writable", "network-ip-availability", "pagination",
		"project-id", "quota_details", "quotas", "standard-attr-description",
		"standard-attr-revisions", "standard-attr-tag", "standard-attr-timestamp",
	}
	if !s.traits.Provider {
		aliases = append(aliases, "router")
	}
	if !s.traits.NoPortSecurity {
		aliases = append(aliases, "allowed-address-pairs", "port-security", "security-group", "stateful-security-group")
	}
	if !s.traits.NoIfMatch {
		aliases = append(aliases, "revision-if-match")
	}
	slices.Sort(aliases)
	return rest.Map(aliases, func(alias string) rest.Object {
		return rest.Object{"alias": alias, "name": alias, "description": "", "links": []string{}}
	})
}

func (s *extensionService) listExtensions(*rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"extensions": s.extensions()})
}

func (s *extensionService) showExtension(r *rest.Request) (rest.Reply, error) {
	for _, extension := range s.extensions() {
		if extension["alias"] == r.PathValue("alias") {
			return rest.OK(rest.Object{"extension": extension})
		}
	}
	return rest.Reply{}, rest.NotFound("Extension with alias %s does not exist", r.PathValue("alias"))
}

// attributesOf returns a row as a JSON object, less the attributes of absent extensions.
func (c *collection[T]) attributesOf(row any) rest.Object {
	var view rest.Object
	data, _ := json.Marshal(row) // Rows hold nothing that fails to encode.
	_ = json.Unmarshal(data, &view)
	for _, name := range c.absent {
		delete(view, name)
	}
	return view
}

// refuseAbsent refuses a request that names an attribute of an absent extension, whatever its value.
func (c *collection[T]) refuseAbsent(raw json.RawMessage) error {
	var given map[string]json.RawMessage
	_ = json.Unmarshal(raw, &given) // What is no object is refused when it is decoded.
	for _, name := range c.absent {
		if _, ok := given[name]; ok {
			return rest.BadRequest("Unrecognized attribute(s) '%s'", name)
		}
	}
	return nil
}
