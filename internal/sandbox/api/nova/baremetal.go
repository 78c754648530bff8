package nova

import (
	"net/http"

	"example.com/kcl/internal/sandbox/api/rest"
)

// bareMetalFlavor is set up as Ironic's guide says. Its sizes decide no placement, but count against quota.
func bareMetalFlavor() flavor {
	return flavor{id: "6", name: "bm.medium", vcpus: 4, ram: 8192, disk: 100, bareMetal: true}
}

func (f flavor) extraSpecs() rest.Object {
	if !f.bareMetal {
		return rest.Object{}
	}
	return rest.Object{"resources:CUSTOM_BAREMETAL_MEDIUM": "1", "resources:VCPU": "0", "resources:MEMORY_MB": "0", "resources:DISK_GB": "0"}
}

// bareMetalHosts lists where a bare-metal server can go. To Nova all machines of a zone are one host, the
// service that speaks to Ironic, so no group can keep them apart. None is set up to boot from a volume.
func (s *scheduler) bareMetalHosts(srv *server) []host {
	if srv.volumeBacked {
		return nil
	}
	return rest.Map(s.state.config.Zones, func(zone string) host { return host{name: zone + "-ironic", zone: zone} })
}

// reachableUserData is nothing for bare metal without a config drive: its network has no metadata service.
func (srv *server) reachableUserData() []byte {
	if srv.flavor.bareMetal && !srv.configDrive {
		return nil
	}
	return srv.userData
}

// notSupported is the answer to what Nova's driver for Ironic does not implement.
func notSupported() error {
	return rest.Errorf(http.StatusNotImplemented, "The requested functionality is not supported.")
}
