package addons

import (
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

const (
	// AutoscalerUser is the name in the client certificate with which the Cluster Autoscaler calls the agent.
	AutoscalerUser = "kcl:cluster-autoscaler"
	// AgentAddress is where the leading agent serves the Cluster Autoscaler.
	AgentAddress = "127.0.0.1:8086"
)

// autoscalerFiles returns what the Cluster Autoscaler's Secret holds besides its certificate.
func autoscalerFiles(ca string) map[string]string {
	return map[string]string{
		"ca.crt":      ca,
		"config.yaml": "address: " + AgentAddress + "\ncacert: /etc/agent/ca.crt\ncert: /etc/agent/tls.crt\nkey: /etc/agent/tls.key\ngrpc_timeout: 30s\n",
	}
}

// autoscalerArgs returns the flags that follow those of the manifest, and so override them.
func autoscalerArgs(cluster *spec.Cluster) []string {
	args := []string{"--address=127.0.0.1:8085"}
	if cluster.AutoRepair {
		// A node that is down is then the agent's, which tries milder remedies first and knows which nodes to spare.
		args = append(args, "--scale-down-unready-enabled=false")
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Agent.AutoscalerArgs)) {
		// Kubernetes would replace $(NAME) with a variable.
		args = append(args, "--"+name+"="+strings.ReplaceAll(cluster.Agent.AutoscalerArgs[name], "$", "$$"))
	}
	return args
}
