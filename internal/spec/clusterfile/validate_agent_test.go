package clusterfile

import (
	"strings"
	"testing"
)

func TestMistakesInTheAgentsKeysAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"workers: [{autoscale: {}}]":                                                     "needs a max of 1 or more",
		"workers: [{autoscale: {min: 2}}]":                                               "needs a max of 1 or more",
		"workers: [{autoscale: {min: 3, max: 2}}]":                                       "at least 3 nodes and at most 2",
		"workers: [{autoscale: {min: -1, max: 2}}]":                                      "at least -1 nodes",
		"workers: [{count: 3, autoscale: {max: 2}}]":                                     "cannot have 3",
		"workers: [{autoscale: {max: 100000}}]":                                          "and the limit is",
		"workers: [{autoscale: {max: 1, resources: {gpu: many}}}]":                       "not a resource with its quantity",
		"workers: [{autoscale: {max: 1}, volumes: [{name: a, size: 1, mount: /srv/a}]}]": "each scale-down would delete",
		"agent: {repairAfter: 5}":                                                        "not a duration",
		"agent: {repairsPerHour: 0}":                                                     "the limit cannot be 0",
		"agent: {autoscalerArgs: {--v: 4}}":                                              "not the name of a flag",
		"agent: {autoscalerArgs: {cloud-provider: aws}}":                                 "kcl sets this itself",
		"components: {kcl: 'http://example.org/kcl'}":                                    "does not fetch a binary",
		"components: {kcl: 'https://me:secret@example.org/kcl'}":                         "does not fetch a binary",
		"engine: swarm\nautoRepair: true":                                                "autoRepair",
		"engine: swarm\nworkers: [{autoscale: {max: 1}}]":                                "autoscale",
	} {
		if got := problems(t, minimal+keys).Error(); !strings.Contains(got, want) {
			t.Errorf("%s: want %q in %s", keys, want, got)
		}
	}
}

func TestAnAutoscaledPoolStartsAtItsMinimumAndThenKeepsItsSize(t *testing.T) {
	saved := resolve(t, minimal+"workers: [{name: a, count: 5, autoscale: {max: 9}}]")
	for pool, want := range map[string][2]int{
		"name: a, autoscale: {max: 9}":           {0, 5},
		"name: a, count: 1, autoscale: {max: 9}": {1, 5},
		"name: a, autoscale: {min: 7, max: 9}":   {7, 7},
		"name: a, autoscale: {min: 1, max: 3}":   {1, 3},
		"name: b, autoscale: {min: 1, max: 9}":   {1, 1},
		"name: a, count: 2":                      {2, 2},
	} {
		file := resolve(t, minimal+"workers: [{"+pool+"}]")
		if got := [2]int{file.Workers[0].Count, file.KeepingSizesOf(saved.Cluster).Workers[0].Count}; got != want {
			t.Errorf("%s: a new and an existing pool get %v nodes, want %v", pool, got, want)
		}
		printsAsItIs(t, file)
	}
}

func TestAClusterThatMayHaveNoWorkerIsWarnedOfWhatNeedsOne(t *testing.T) {
	const chart = "addons: {charts: [{name: web, chart: ./web}]}\n"
	for keys, want := range map[string]int{
		"workers: [{autoscale: {max: 2}}]":                 1,
		chart + "workers: [{autoscale: {max: 2}}]":         2,
		chart + "workers: [{autoscale: {min: 1, max: 2}}]": 0,
	} {
		if warnings := resolve(t, minimal+keys).Warnings; len(warnings) != want {
			t.Errorf("%s: want %d warnings, got %v", keys, want, warnings)
		}
	}
}
