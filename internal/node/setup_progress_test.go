package node

import (
	"testing"
	"time"
)

func TestSetupIsDescribedInTheUsersTerms(t *testing.T) {
	const mib = 1 << 20
	type sizes = map[string]int64
	etcd, runc, cni := "kcl-download@etcd.service", "kcl-download@runc.service", "kcl-download@cni.service"
	for _, c := range []struct {
		units []string
		// samples are two seconds apart.
		samples          []sizes
		activity, reason string
	}{
		{[]string{etcd}, nil, "downloading etcd", "etcd to be downloaded"},
		{[]string{etcd}, []sizes{{"etcd": mib, "runc": mib}}, "downloading etcd (1.0 MiB)", "etcd to be downloaded"},
		{[]string{etcd}, []sizes{{"etcd": mib}, {"etcd": mib}}, "downloading etcd (1.0 MiB, 0 B/s)", "etcd to be downloaded"},
		{[]string{etcd}, []sizes{{"etcd": 9 * mib}, {"etcd": mib}}, "downloading etcd (1.0 MiB)", "etcd to be downloaded"},
		{[]string{etcd}, []sizes{{"etcd": mib}, {}}, "downloading etcd", "etcd to be downloaded"},
		{
			[]string{"kcl-packages.service", etcd}, []sizes{{"etcd": 6 * mib}, {"etcd": 12 * mib}},
			"downloading etcd (12.0 MiB, 3.0 MiB/s), installing OS packages", "etcd to be downloaded, and for OS packages to be installed",
		},
		{
			[]string{etcd, runc, cni}, []sizes{{"etcd": mib, "runc": mib}, {"etcd": 2 * mib, "runc": 4 * mib}},
			"downloading 3 components (6.0 MiB, 2.0 MiB/s)", "etcd, runc, cni to be downloaded",
		},
		{[]string{"kcl-prepare.service", "flanneld.service"}, nil, "preparing the host, starting flanneld", "the host to be prepared, and for flanneld to start"},
	} {
		var (
			progress setupProgress
			units    []UnitState
		)
		for i, sample := range c.samples {
			progress.record(sample, time.Unix(int64(2*i), 0))
		}
		for _, name := range c.units {
			units = append(units, UnitState{Name: name})
		}
		work := setupWorkOf(units)
		if activity, reason := progress.activity(work), work.reason(); activity != c.activity || reason != c.reason {
			t.Errorf("%q with %v: got %q and %q", c.units, c.samples, activity, reason)
		}
	}
}
