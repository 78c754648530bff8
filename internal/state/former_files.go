package state

import "example.com/kcl/internal/spec"

// FormerFiles are the last files and units of the user's that the control plane is known to have run with.
type FormerFiles struct {
	// All are those of every node, and ControlPlane those of that pool alone.
	All          spec.Custom          `json:"all"`
	ControlPlane spec.Custom          `json:"controlPlane"`
	Local        map[string]LocalFile `json:"local,omitempty"`
}

// ControlPlaneFiles returns the files and units that the record gives the control plane now.
func (c Cluster) ControlPlaneFiles() FormerFiles {
	return FormerFiles{
		All:          spec.Custom{Files: c.Spec.Files, Units: c.Spec.Units},
		ControlPlane: spec.Custom{Files: c.Spec.ControlPlane.Files, Units: c.Spec.ControlPlane.Units},
		Local:        c.Local,
	}
}
