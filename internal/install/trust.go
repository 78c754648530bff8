package install

import (
	"path"
	"slices"

	"example.com/kcl/internal/bootstrap"
)

// CloudTrust is what a running node needs when the cloud's CA certificate changes.
type CloudTrust struct {
	// Files include the CA certificate. None of them restarts a unit.
	Files []bootstrap.File
	// Obsolete is the path of the CA certificate to remove, if the cloud has no private CA.
	Obsolete string
	// Update rebuilds the trust store.
	Update []string
}

// CloudTrust returns the update. It runs PrepareUnit's script directly, because a restart of that unit would also restart the units
// that require it.
func (h Host) CloudTrust() CloudTrust {
	trust := CloudTrust{Update: []string{"env", "KCL_CA_UPDATE=" + h.OS.CAUpdate}}
	if h.OS.CAOneEach {
		trust.Update = append(trust.Update, "KCL_CA_SPLIT_INTO="+h.OS.CADir)
	}
	trust.Update = append(trust.Update, bootstrap.BinDir+"/kcl-prepare")
	if h.CloudCA == "" {
		with := Host{OS: h.OS, CloudCA: "any"}
		trust.Obsolete = with.caFiles()[0].Path
	}
	for _, f := range h.Bootstrap().Files {
		if slices.Contains([]string{"kcl-cloud.crt", "host.env"}, path.Base(f.Path)) {
			trust.Files = append(trust.Files, f.Restarts(""))
		}
	}
	return trust
}
