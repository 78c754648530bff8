//go:build linux

package machine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
)

const consoleDrainTimeout = 2 * time.Second

// console is a terminal whose output is appended to a file. It lasts for one boot.
type console struct {
	master *os.File
	// terminal stays open here, or the master would see an end each time systemd closes it.
	terminal *os.File
	drained  chan struct{}
}

func openConsole(d disk) (*console, error) {
	log, err := openConsoleLog(d)
	if err != nil {
		return nil, err
	}
	master, terminal, err := pty.Open()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open a terminal for the console: %w", err), log.Close())
	}
	c := &console{master: master, terminal: terminal, drained: make(chan struct{})}
	go func() {
		defer close(c.drained)
		defer log.Close()
		_, _ = io.Copy(log, master) // It always ends in an error: that is how a terminal hangs up.
		// Had the disk filled up instead, an unread console would block the server.
		_, _ = io.Copy(io.Discard, master)
	}()
	return c, nil
}

// close saves the last output of a server that has ended.
func (c *console) close() error {
	err := c.terminal.Close()
	select {
	case <-c.drained:
	case <-time.After(consoleDrainTimeout):
	}
	return errors.Join(err, c.master.Close())
}

func openConsoleLog(d disk) (*os.File, error) {
	return os.OpenFile(d.path(consoleFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

// noteOnConsole reports a failure that no caller is waiting for.
func noteOnConsole(d disk, failure error) {
	if log, err := openConsoleLog(d); err == nil {
		fmt.Fprintf(log, "\r\nsandbox: %v\r\n", failure)
		_ = log.Close() // There is nowhere left to report to.
	}
}
