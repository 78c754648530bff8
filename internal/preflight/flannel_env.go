package preflight

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

// Variable reads a variable under its name or, with a warning, its old name.
func Variable(getenv func(string) string, name, old string) (value string, warnings []string) {
	if value = strings.TrimSpace(getenv(name)); value == "" && strings.TrimSpace(getenv(old)) != "" {
		return strings.TrimSpace(getenv(old)), []string{fmt.Sprintf("%s is an old name. Call it %s.", old, name)}
	}
	return value, nil
}

// resolveWithFlannelVariables lets the environment set what a new cluster's file
// leaves out. Endpoints that no cluster could use may well be meant for another
// program, so they are passed over with a note.
func resolveWithFlannelVariables(e session.Env, defaults []clusterfile.Document, file clusterfile.Document) (*clusterfile.Resolved, []string, error) {
	base := flannelSettings{file: file, documents: defaults}
	prefix, notes := Variable(e.Getenv, netcfg.PrefixVariable, netcfg.OldPrefixVariable)
	base.notes = notes
	base.set("etcdPrefix", netcfg.PrefixVariable, prefix)

	if endpoints, warnings := Variable(e.Getenv, netcfg.EndpointsVariable, netcfg.OldEndpointsVariable); endpoints != "" && !file.SetsFlannel("etcdEndpoints") {
		name := netcfg.EndpointsVariable
		if warnings != nil {
			name = netcfg.OldEndpointsVariable
		}
		base.notes = append(base.notes, warnings...)
		outside := addEndpoints(e, base, name, endpoints)
		resolved, err := clusterfile.ResolveNew(outside.documents, file)
		var problems clusterfile.Problems
		errors.As(err, &problems)
		i := slices.IndexFunc(problems, func(p clusterfile.Problem) bool { return p.Field == "flannel.etcdEndpoints" })
		if i < 0 {
			return resolved, outside.notes, err
		}
		base.notes = append(base.notes, fmt.Sprintf("%s in this environment is not used, because %s.", name, problems[i].Cause))
	}
	resolved, err := clusterfile.ResolveNew(base.documents, file)
	return resolved, base.notes, err
}

// flannelSettings are the defaults that a file is laid over, with notes on the environment's.
type flannelSettings struct {
	file      clusterfile.Document
	documents []clusterfile.Document
	notes     []string
}

func (s *flannelSettings) add(doc clusterfile.Document, note string) {
	s.documents, s.notes = append(slices.Clip(s.documents), doc), append(slices.Clip(s.notes), note)
}

func (s *flannelSettings) set(key, name, value string) {
	if value != "" && s.file.Peek("flannel."+key) == "" {
		s.add(clusterfile.Setting("$"+name, "flannel."+key, value), fmt.Sprintf("flannel.%s is %s, from the environment.", key, value))
	}
}

// addEndpoints adds the environment's endpoints, and the login that goes with them alone.
func addEndpoints(e session.Env, s flannelSettings, name, endpoints string) flannelSettings {
	s.add(clusterfile.EndpointsSetting("$"+name, endpoints), fmt.Sprintf("flannel.etcdEndpoints is from %s in the environment, so flannel uses an outside etcd.", name))
	s.set("etcdCAFile", netcfg.CAVariable, e.Getenv(netcfg.CAVariable))
	s.set("etcdCertFile", netcfg.CertVariable, e.Getenv(netcfg.CertVariable))
	s.set("etcdKeyFile", netcfg.KeyVariable, e.Getenv(netcfg.KeyVariable))
	return s
}
