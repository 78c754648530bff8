package kube

import "example.com/kcl/internal/spec"

// Images lists what the nodes of a cluster pull.
func Images(cluster *spec.Cluster) []string { return []string{cluster.Components.Verify.Image} }
