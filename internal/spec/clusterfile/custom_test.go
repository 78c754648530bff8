package clusterfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/spec"
)

func TestAPoolAddsToTheClusterAndOverridesByName(t *testing.T) {
	r := resolve(t, minimal+`files: [{path: /a, content: all}, {path: /b, secret: true}]
units: [{name: a.service, enabled: true}]
preBootstrap: [one]
labels: {a: all, b: , version: 1.30}
taints: ["CriticalAddonsOnly:NoSchedule", "a:PreferNoSchedule"]
workers:
  - files: [{path: /a, content: pool}]
    units: [{name: a.service, enabled: false}]
    preBootstrap: [{run: two, timeout: 1h}]
    labels: {a: pool}
    taints: ["a=pool:PreferNoSchedule"]
`)
	want := spec.Custom{
		Files:        []spec.File{{Path: "/b", Mode: "0600", Secret: true, Field: "files[1]"}, {Path: "/a", Content: "pool", Mode: "0644", Field: "workers[0].files[0]"}},
		Units:        []spec.Unit{{Name: "a.service", Enabled: new(false), Field: "workers[0].units[0]"}},
		PreBootstrap: []spec.Command{{Run: "one", Field: "preBootstrap[0]"}, {Run: "two", Timeout: "1h", Field: "workers[0].preBootstrap[0]"}},
		Labels:       map[string]string{"a": "pool", "b": "", "version": "1.30"},
		Taints:       []string{"CriticalAddonsOnly:NoSchedule", "a=pool:PreferNoSchedule"},
	}
	if diff := cmp.Diff(want, r.Nodes()[1].Custom); diff != "" {
		t.Error(diff)
	}
	if first := r.Nodes()[0]; first.Files[0].Content != "all" || first.Labels["a"] != "all" {
		t.Errorf("the pool has changed the control plane: %+v", first.Custom)
	}
}

func TestMistakesInUsersBootstrap(t *testing.T) {
	for text, want := range map[string]string{
		"workers: [{files: [{path: a}]}]":                       "workers[0].files[0].path",
		"files: [{path: /a, content: x, from: y}]":              "both content and from",
		"files: [{path: /run/flannel/subnet.env}]":              "own bootstrap",
		"units: [{name: a, enabled: true}]":                     "units[0].name",
		"units: [{name: ../a.service, enabled: true}]":          "units[0].name",
		"units: [{name: a.service}]":                            "sets nothing",
		"units: [{name: a@.service, enabled: true}]":            "a@one.service",
		"units: [{name: a.service, dropIns: [{name: limit}]}]":  "units[0].dropIns[0].name",
		"preBootstrap:\n- echo hush: hush":                      "not as a command",
		`preBootstrap: ["#!/bin/sh\r\nhush"]`:                   "carriage return",
		"postBootstrap: [{run: hush, timeout: 10}]":             "postBootstrap[0].timeout",
		"preBootstrap: [{run: login a,hush}]":                   "4:30: preBootstrap[0]: YAML reads",
		"files: [{path: /a, secret: true, content: a,hush}]":    "key with no value",
		"files: [{path: /a, secret: hush}]":                     "files[0].secret",
		"postBootstrap: [' ']":                                  "empty",
		"labels: {a b: c}":                                      "label's key",
		"labels: {a: b c}":                                      "label's value",
		"labels: [a=b]":                                         "keys and values",
		"controlPlane: {labels: {kcl/pool: a}}":                 "from the cluster",
		"taints: [a=b]":                                         "no effect",
		"taints: ['a:noschedule']":                              `"NoSchedule"`,
		"workers: [{taints: ['a:NoExecute', 'a=b:NoExecute']}]": "twice",
		"taints: ['a:NoSchedule']":                              "CoreDNS",
		"workers: []\ncontrolPlane: {taints: ['a:NoExecute']}":  "controlPlane.taints: every node",
	} {
		doc, err := Parse("c.yaml", strings.NewReader(minimal+text))
		if err == nil {
			_, err = Resolve(spec.Defaults(), nil, doc)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: want one problem with %q, got %v", text, want, err)
		}
	}
}
