package spec

// Addons are nil where the file leaves the choice to kcl.
type Addons struct {
	CloudController *bool `json:"cloudController,omitempty"`
	CinderCSI       *bool `json:"cinderCSI,omitempty"`
}

func (v *validator) addons() {
	v.addon("addons.cloudController", v.Addons.CloudController)
	v.addon("addons.cinderCSI", v.Addons.CinderCSI)
}

func (v *validator) addon(field string, on *bool) {
	switch {
	case on == nil || !*on:
	case v.Identity.Mode == IdentityNone:
		v.report(field, "Turn it off, or choose another identity.mode.", "this add-on needs a cloud credential, and identity.mode is none")
	default:
		v.Warnings = append(v.Warnings, v.Problem(field,
			"this release installs no cloud add-ons, so it stays off", "Remove the line to silence this."))
	}
}
