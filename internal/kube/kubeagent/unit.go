// Package kubeagent is what kcl and a cluster's agent share: the agent's systemd unit, and the Kubernetes objects through
// which it is paused, reports on itself, and draws the Cluster Autoscaler to its node.
package kubeagent

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/node"
)

//go:embed assets/kcl-agent.service
var unitText string

const (
	// Unit runs the agent.
	Unit = Name + ".service"
	// EnvFile exists on every node that has the agent.
	EnvFile = "/etc/kcl/agent.env"
	// MetricsPort is where each agent serves its metrics.
	MetricsPort = 8087

	binaryPath = bootstrap.BinDir + "/kcl"
	homeDir    = "/var/lib/kcl-agent"
)

// Files returns the agent's files for a node, besides its binary. Only with monitoring can other nodes read its metrics.
func Files(nodeName string, monitoring bool) bootstrap.Config {
	host := "127.0.0.1"
	if monitoring {
		host = "0.0.0.0"
	}
	env := map[string]string{"KCL_NODE": nodeName, "KCL_METRICS_ADDRESS": fmt.Sprintf("%s:%d", host, MetricsPort)}
	return bootstrap.Config{
		Files: []bootstrap.File{bootstrap.Env(EnvFile, env).Restarts(Unit)},
		Units: []bootstrap.Unit{{Name: Unit, Content: unitText, Enable: true, RestartOnChange: true}},
	}
}

// HasBinary reports whether a node has any binary of the agent.
func HasBinary(ctx context.Context, ssh *node.Client) (bool, error) {
	return ssh.Files.Has(ctx, binaryPath)
}

// BinaryIs checks that a node has that very binary. Its change restarts an agent that runs.
func BinaryIs(ctx context.Context, ssh *node.Client, binary executable.File) (engine.Verdict, error) {
	stale, err := ssh.Files.Stale(ctx, bootstrap.Config{Files: []bootstrap.File{{Path: binaryPath, Mode: 0o755, SHA256: binary.SHA256}}})
	if err != nil || len(stale) == 0 {
		return engine.Done(""), err
	}
	return engine.Change("send kcl "+binary.Version+" for the agent", func(ctx context.Context) error {
		const incoming = binaryPath + ".new"
		if err := ssh.Files.Upload(ctx, incoming, int64(len(binary.Content)), bytes.NewReader(binary.Content)); err != nil {
			return err
		}
		return ssh.Files.PutAndRun(ctx, nil, "eval", node.Quote("adopt", binaryPath, "755", incoming)+"; "+node.Quote("restart", Unit))
	}), nil
}

// Uninstall removes the agent from a node. It removes EnvFile last, so that an interrupted removal is repeated.
func Uninstall(ctx context.Context, ssh *node.Client) error {
	script := node.Quote("systemctl", "disable", "--quiet", "--now", Unit) + " || true\n" +
		node.Quote("rm", "-rf", "--", homeDir, binaryPath, bootstrap.UnitFile(Unit, "").Path, EnvFile) + "\nsystemctl daemon-reload"
	_, err := ssh.Sudo(ctx, "sh", "-ec", script)
	return err
}
