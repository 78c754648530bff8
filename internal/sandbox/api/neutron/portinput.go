package neutron

import "slices"

type portSettings struct {
	AdminStateUp *bool          `json:"admin_state_up"`
	DeviceID     *string        `json:"device_id"`
	DeviceOwner  *string        `json:"device_owner"`
	PortSecurity *bool          `json:"port_security_enabled"`
	Groups       *[]string      `json:"security_groups"`
	AddressPairs *[]addressPair `json:"allowed_address_pairs"`
}

type portInput struct {
	creation
	portSettings
	NetworkID string     `json:"network_id"`
	MAC       string     `json:"mac_address"`
	FixedIPs  *[]fixedIP `json:"fixed_ips"`
	// Tags are accepted and dropped, as by a Neutron without the extension for them.
	Tags []string `json:"tags"`
}

// reserved names an attribute, if one is given, that the default policy leaves to the network's owner.
func (in portSettings) reserved() string {
	switch {
	case in.PortSecurity != nil:
		return "port_security_enabled"
	case in.AddressPairs != nil:
		return "allowed_address_pairs"
	}
	return ""
}

func (in portInput) reserved() string {
	switch {
	case in.MAC != "":
		return "mac_address"
	case in.FixedIPs != nil && slices.ContainsFunc(*in.FixedIPs, func(wanted fixedIP) bool { return wanted.Address.IsValid() }):
		return "fixed_ips:ip_address"
	}
	return in.portSettings.reserved()
}
