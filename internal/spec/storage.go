package spec

import "slices"

// CinderStorageClass is the StorageClass that every cluster with Cinder CSI has.
const CinderStorageClass = "cinder"

// The values of a StorageClass's reclaimPolicy.
const (
	ReclaimDelete = "Delete"
	ReclaimRetain = "Retain"
)

// StorageClass is a kind of Cinder volume that claims can ask for.
type StorageClass struct {
	Name string `json:"name"`
	// Type and Zone are empty for Cinder's default type, and for the zone that kcl would choose.
	Type          string `json:"type,omitempty"`
	Zone          string `json:"zone,omitempty"`
	Default       bool   `json:"default,omitempty"`
	ReclaimPolicy string `json:"reclaimPolicy,omitempty"`
}

// AllStorageClasses returns the file's classes and the built-in one, which is the default unless another is.
func (a Addons) AllStorageClasses() []StorageClass {
	all := slices.Clone(a.StorageClasses)
	builtIn := slices.IndexFunc(all, func(c StorageClass) bool { return c.Name == CinderStorageClass })
	if builtIn < 0 {
		all, builtIn = slices.Insert(all, 0, StorageClass{Name: CinderStorageClass}), 0
	}
	if !slices.ContainsFunc(all, func(c StorageClass) bool { return c.Default }) {
		all[builtIn].Default = true
	}
	return all
}

// DefaultStorageClass returns the name of the class that a claim gets if it names none.
func (a Addons) DefaultStorageClass() string {
	all := a.AllStorageClasses()
	return all[slices.IndexFunc(all, func(c StorageClass) bool { return c.Default })].Name
}
