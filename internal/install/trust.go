package install

import (
	"path"
	"slices"

	"example.com/kcl/internal/bootstrap"
)

// CloudTrust is how a running node takes in a change of the cloud's authority.
type CloudTrust struct {
	// Files restart nothing, though one is the authority.
	Files []bootstrap.File
	// Obsolete is the authority's file, if the cloud has none any more.
	Obsolete string
	// Update rebuilds the trust store.
	Update []string
}

// CloudTrust runs PrepareUnit's script by itself, since a restart of that unit spreads to those that require it.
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
