package nova

import "example.com/kcl/internal/sandbox/api/rest"

type flavor struct {
	id, name string
	// ram is in MB and disk in GB.
	vcpus, ram, disk int
	bareMetal        bool
}

func newFlavors(zeroDisk bool) []flavor {
	flavors := []flavor{
		{id: "2", name: "m1.small", vcpus: 1, ram: 2048, disk: 20},
		{id: "3", name: "m1.medium", vcpus: 2, ram: 4096, disk: 40},
		{id: "4", name: "m1.large", vcpus: 4, ram: 8192, disk: 80},
		{id: "5", name: "m1.diskless", vcpus: 2, ram: 4096},
	}
	if zeroDisk {
		for i := range flavors {
			flavors[i].disk = 0
		}
	}
	return flavors
}

// flavorService serves the flavors, which never change.
type flavorService struct {
	all      []flavor
	pageSize int
}

// findFlavor takes an ID: Nova does not know flavors by name.
func (s *flavorService) findFlavor(id string) (flavor, bool) {
	for _, f := range s.all {
		if f.id == id {
			return f, true
		}
	}
	return flavor{}, false
}

func (f flavor) summary(r *rest.Request) rest.Object {
	return rest.Object{"id": f.id, "name": f.name, "links": selfLinks(r, "/flavors/"+f.id)}
}

func (f flavor) view(r *rest.Request) rest.Object {
	view := rest.Object{
		"id": f.id, "name": f.name, "links": selfLinks(r, "/flavors/"+f.id),
		"vcpus": f.vcpus, "ram": f.ram, "disk": f.disk, "swap": "", "rxtx_factor": 1.0,
		"OS-FLV-EXT-DATA:ephemeral": 0, "OS-FLV-DISABLED:disabled": false, "os-flavor-access:is_public": true,
	}
	if atLeast(r, 61) {
		view["extra_specs"] = f.extraSpecs()
	}
	if atLeast(r, 75) {
		view["swap"] = 0
	}
	return view
}

// embedded is the flavor as a server shows it. From 2.47 on, that is without its ID.
func (f flavor) embedded(r *rest.Request) rest.Object {
	if !atLeast(r, 47) {
		return rest.Object{"id": f.id, "links": selfLinks(r, "/flavors/"+f.id)}
	}
	return rest.Object{
		"original_name": f.name, "vcpus": f.vcpus, "ram": f.ram, "disk": f.disk,
		"ephemeral": 0, "swap": 0, "extra_specs": f.extraSpecs(),
	}
}

func (s *flavorService) listFlavors(view func(flavor, *rest.Request) rest.Object) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		return pageOf(r, s.pageSize, "flavors", s.all,
			func(f flavor) string { return f.id },
			func(f flavor) rest.Object { return view(f, r) })
	}
}

func (s *flavorService) showFlavor(r *rest.Request) (rest.Reply, error) {
	f, ok := s.findFlavor(r.PathValue("id"))
	if !ok {
		return rest.Reply{}, rest.NotFound("Flavor %s could not be found.", r.PathValue("id"))
	}
	return rest.OK(rest.Object{"flavor": f.view(r)})
}

func (s *flavorService) showExtraSpecs(r *rest.Request) (rest.Reply, error) {
	if _, err := s.showFlavor(r); err != nil {
		return rest.Reply{}, err
	}
	f, _ := s.findFlavor(r.PathValue("id"))
	return rest.OK(rest.Object{"extra_specs": f.extraSpecs()})
}
