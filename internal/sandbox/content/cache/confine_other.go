//go:build !linux

package cache

import "os/exec"

// runConfined has nothing to confine: parts that mount are built only on Linux.
func runConfined(cmd *exec.Cmd, _ bool) error {
	return cmd.Run()
}
