//go:build linux

package fabric

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const nftTimeout = 30 * time.Second

// Supported reports what this machine lacks to run the fabric.
func Supported() error {
	if _, err := findNFT(); err != nil {
		return err
	}
	// Loading the module changes how the host filters its own bridges, so that is left to its owner.
	if _, err := os.Stat("/proc/sys/net/bridge"); err != nil {
		return errors.New("the kernel's bridge filter is not loaded, and security groups and Kubernetes need it; run: modprobe br_netfilter")
	}
	return nil
}

func findNFT() (string, error) {
	for _, name := range []string{"nft", "/usr/sbin/nft", "/sbin/nft"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("the nft binary is missing, and the sandbox's network needs it; install the package nftables (on Debian: apt-get install nftables)")
}

// load applies an nftables script as one transaction, unless it is the one in force.
func (n *namespace) load(ctx context.Context, ruleset string) error {
	if ruleset == n.ruleset {
		return nil
	}
	nft, err := findNFT()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, nftTimeout, fmt.Errorf("nft did not finish in %s", nftTimeout))
	defer cancel()
	n.ruleset = "" // Unknown, should nft be interrupted.
	err = n.do(func() error {
		cmd := exec.CommandContext(ctx, nft, "-f", "-")
		cmd.Stdin = strings.NewReader(ruleset)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("load packet rules: %w: %s", errors.Join(err, context.Cause(ctx)), bytes.TrimSpace(output))
		}
		return nil
	})
	if err == nil {
		n.ruleset = ruleset
	}
	return err
}
