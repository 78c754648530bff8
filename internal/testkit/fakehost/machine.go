// Package fakehost is a node in memory: a file system, systemd, a shell and sshd. It implements node.Host, so the real
// logic of package node runs on top of it without root. Package hostcontract holds it to the behavior of real nodes.
//
// Nothing here takes real time or runs a real program. A Machine is not safe for concurrent use: its Conn and its
// timers hold the World's lock, and so must every other caller.
package fakehost

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// World is what surrounds a machine: the network, and the software that kcl installs.
type World interface {
	sync.Locker
	// Changed is called after a command or a timer has changed the machine. It must call Advance.
	Changed(m *Machine)
	// Dial opens a connection from the machine.
	Dial(from *Machine, address string) (net.Conn, error)
	// Program returns the program with that base name, or nil if there is none. It also replaces a shell function.
	Program(name string) Program
	// Unsupported is told of each command that no fake knows, since a script may hide the failure.
	Unsupported(what string)
	// StartService is called until the unit's process is ready or has failed. StopService ends that process.
	StartService(m *Machine, unit string) (ready bool, err error)
	StopService(m *Machine, unit string)
}

// Machine is one server.
type Machine struct {
	Hostname string
	Disk     *Disk
	Systemd  *Systemd
	// BootTime is how long the machine is unreachable when it boots, and Latency how long each of its replies takes.
	BootTime, Latency time.Duration

	world   World
	user    string
	powered bool
	// bootID is empty while the machine is off or booting.
	bootID string
	// hostKey is the public key that sshd has loaded.
	hostKey string
	// powerCycles makes the timers of an earlier boot do nothing.
	powerCycles int
	inbound     Socket
}

// New returns a machine that is switched off, and whose disk has what cloud-init makes of the user-data.
func New(world World, user string, userData []byte) (*Machine, error) {
	if unpacked, err := gzip.NewReader(bytes.NewReader(userData)); err == nil {
		if userData, err = io.ReadAll(unpacked); err != nil {
			return nil, err
		}
	}
	var config struct {
		Hostname string
		Keys     []string                                      `yaml:"ssh_authorized_keys"`
		HostKeys map[string]string                             `yaml:"ssh_keys"`
		Files    []struct{ Path, Permissions, Content string } `yaml:"write_files"`
		Commands [][]string                                    `yaml:"runcmd"`
	}
	if err := yaml.Unmarshal(userData, &config); err != nil {
		return nil, fmt.Errorf("read the cloud-config: %w", err)
	}
	m := &Machine{Hostname: config.Hostname, Disk: newDisk(), world: world, user: user}
	m.Systemd = newSystemd(m)
	m.Disk.Write(m.authorizedKeys(), 0o600, strings.Join(config.Keys, "\n")+"\n")
	m.Disk.Write(hostKeyFile, 0o644, config.HostKeys["ed25519_public"]+"\n")
	for _, f := range config.Files {
		mode, err := strconv.ParseUint(f.Permissions, 8, 32)
		if err != nil {
			return nil, fmt.Errorf("read the mode of %s: %w", f.Path, err)
		}
		m.Disk.Write(f.Path, fs.FileMode(mode), f.Content)
	}
	for _, command := range config.Commands {
		if len(command) < 2 || command[0] != "systemctl" {
			return nil, errors.New("the cloud-config runs another program than systemctl")
		}
		for _, unit := range operands(command[2:]) {
			m.Systemd.enabled[unit] = true
		}
	}
	return m, nil
}

func (m *Machine) authorizedKeys() string { return "/home/" + m.user + "/.ssh/authorized_keys" }

// Powered reports whether the machine is switched on, even if it is still booting.
func (m *Machine) Powered() bool { return m.powered }

// BootID identifies the present boot. It is empty while the machine is off or booting.
func (m *Machine) BootID() string { return m.bootID }

// HostKey is the public key that sshd presents.
func (m *Machine) HostKey() string { return m.hostKey }

// PowerOn boots the machine, and starts its enabled units.
func (m *Machine) PowerOn() {
	m.powered = true
	m.After(m.BootTime, m.boot)
}

func (m *Machine) boot() {
	m.bootID = rand.Text()
	m.Disk.Write("/proc/sys/kernel/random/boot_id", 0o444, m.bootID+"\n")
	m.Systemd.boot()
}

// PowerOff ends every process and connection, and empties /run.
func (m *Machine) PowerOff() {
	m.powered, m.bootID = false, ""
	m.powerCycles++
	m.inbound.closeDependents()
	m.Systemd.halt()
	m.Disk.Remove("/run")
}

// After calls do once the delay has passed, unless the machine has gone down by then.
func (m *Machine) After(delay time.Duration, do func()) {
	cycle := m.powerCycles
	time.AfterFunc(delay, func() {
		m.world.Lock()
		defer m.world.Unlock()
		if m.powerCycles == cycle {
			do()
			m.world.Changed(m)
		}
	})
}

// Touch is for a Program that changes something other than the disk or a unit, so that the World hears of that too.
func (m *Machine) Touch() { m.Systemd.changes++ }

// Accept returns a new connection to the machine, which ends when the machine goes down. It carries no data unless stream is set.
func (m *Machine) Accept(stream net.Conn) *Socket {
	socket := &Socket{Conn: stream, Machine: m}
	m.inbound.Carry(socket)
	return socket
}
