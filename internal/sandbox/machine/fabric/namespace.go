//go:build linux

package fabric

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const netlinkTimeout = 30 * time.Second

// namespace is an open network namespace with a netlink connection into it.
type namespace struct {
	*netlink.Handle
	fd netns.NsHandle
	// ruleset is the nftables script that was last loaded.
	ruleset string
	// serial keeps the names and indexes of links unique.
	serial int
}

// openNamespace takes over a namespace's descriptor, as the netns package returns it.
func openNamespace(fd netns.NsHandle, err error) (*namespace, error) {
	if err != nil {
		return nil, fmt.Errorf("open a network namespace: %w", err)
	}
	handle, err := netlink.NewHandleAt(fd, unix.NETLINK_ROUTE, unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open netlink in a network namespace: %w", err), fd.Close())
	}
	n := &namespace{Handle: handle, fd: fd}
	if err := handle.SetSocketTimeout(netlinkTimeout); err != nil {
		n.close()
		return nil, fmt.Errorf("set netlink's timeout: %w", err)
	}
	return n, nil
}

// newNamespace makes an empty namespace with the given settings under /proc/sys/net.
func newNamespace(settings map[string]string) (*namespace, error) {
	fd := netns.None()
	err := onBorrowedThread(func() (err error) {
		if fd, err = netns.New(); err != nil {
			return fmt.Errorf("%w; the sandbox needs CAP_SYS_ADMIN, so in a container run it privileged", err)
		}
		return applySettings(settings)
	})
	if err != nil && fd.IsOpen() {
		err = errors.Join(err, fd.Close())
	}
	return openNamespace(fd, err)
}

// routingSettings spells out all that routing relies on, because a new
// namespace inherits its IPv4 settings from the host.
func routingSettings() map[string]string {
	settings := map[string]string{
		"ipv4/ip_forward":    "1",
		"ipv4/icmp_ratemask": "0", // A refusal that is rate-limited away is a hang.
	}
	for _, name := range []string{"rp_filter", "send_redirects", "arp_ignore", "arp_filter", "proxy_arp"} {
		settings["ipv4/conf/all/"+name] = "0"
		settings["ipv4/conf/default/"+name] = "0"
	}
	return settings
}

func applySettings(settings map[string]string) error {
	err := setSysctl("ipv6/conf/default/disable_ipv6", "1")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for name, value := range settings {
		if err := setSysctl(name, value); err != nil {
			return err
		}
	}
	return nil
}

// setSysctl changes a setting of the calling thread's network namespace.
func setSysctl(name, value string) error {
	return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)
}

// do runs f inside the namespace. Sockets and processes that f makes stay there.
func (n *namespace) do(f func() error) error {
	return onBorrowedThread(func() error {
		if err := netns.Set(n.fd); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return f()
	})
}

// onBorrowedThread lets f change its thread's network namespace, and changes it back.
func onBorrowedThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			runtime.UnlockOSThread()
			result <- err
			return
		}
		err = f()
		// A thread that cannot go home stays locked, so that it ends with this goroutine.
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		result <- errors.Join(err, home.Close())
	}()
	return <-result
}

// close lets go of the namespace. The kernel removes it a moment after its last user.
func (n *namespace) close() {
	n.Handle.Close()
	_ = n.fd.Close() // Nothing was written through it, so there is nothing to lose.
}
