package preflight

import (
	"fmt"

	"example.com/kcl/internal/kube/helm"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// ReadCharts reads the local charts that the file names. The record is empty offline.
func ReadCharts(env session.Env, file *clusterfile.Resolved, record state.Cluster) (charts []helm.Chart, _ error) {
	found := findings{file: file}
	for i, wanted := range file.Addons.Charts {
		field, source := fmt.Sprintf("addons.charts[%d].chart", i), wanted.Chart
		var err error
		if wanted.IsLocal() {
			source, err = file.Locate(field, wanted.Chart, env.Getenv)
		}
		var chart helm.Chart
		if err == nil {
			chart, err = helm.NewChart(wanted, source)
		}
		switch {
		case err == nil:
			charts = append(charts, chart)
		case record.IsCreated() && !file.Written(field):
			// The path comes from the state, which may have been written on a colleague's machine.
			found.warn(field, err.Error()+", so its release was not compared and stays as it is", "To compare it, run `kcl apply --dry-run` on a machine that has the chart.")
		default:
			found.invalid(field, err.Error(), "Give the path of a chart's directory or archive, or add the repo that has this chart. A relative path starts at the cluster file's directory.")
		}
	}
	return charts, found.err()
}

// findHelm checks that a run which has read a cluster file with charts can install them.
func findHelm(file *clusterfile.Resolved, reachesNodes bool) error {
	if len(file.Addons.Charts) == 0 || !file.Written("addons.charts") || !reachesNodes {
		return nil
	}
	_, err := helm.Find()
	return err
}
