//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/machine/fabric"
)

var errClosed = errors.New("the sandbox is shut down")

// Start boots a server and returns once its systemd has started. A server
// that is running already is left alone.
func (h *Host) Start(ctx context.Context, spec compute.Server) error {
	h.open.RLock()
	defer h.open.RUnlock()
	if h.closed {
		return errClosed
	}
	if h.Running(spec.ID) {
		return nil
	}
	if err := h.start(ctx, spec); err != nil {
		return fmt.Errorf("start server %s: %w", spec.Name, err)
	}
	return nil
}

func (h *Host) start(ctx context.Context, spec compute.Server) error {
	d, err := h.prepareDisk(spec)
	if err != nil {
		return err
	}
	s := &server{
		id:      spec.ID,
		nics:    &nics{fabric: h.fabric, slots: slices.Clone(spec.PortIDs)},
		disk:    d,
		drives:  h.drivesOf(spec.ID),
		cgroups: h.cgroups,
		cgroup:  h.claim.Cgroup.Child("server-" + spec.ID),
	}
	if err := s.powerOn(ctx); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.servers[spec.ID] = s
	return nil
}

func (h *Host) prepareDisk(spec compute.Server) (disk, error) {
	image, known := h.images[spec.Image]
	if !known {
		return "", fmt.Errorf("the sandbox has no root directory for the image %q; boot one of its own images", spec.Image)
	}
	var nics []fabric.NIC
	for _, id := range spec.PortIDs {
		nic, known := h.fabric.NIC(id)
		if !known {
			return "", fmt.Errorf("port %s is not in the topology; connect it first", id)
		}
		nics = append(nics, nic)
	}
	d, err := h.disk(spec.ID)
	if err != nil {
		return "", err
	}
	if err := d.create(image); err != nil {
		return "", fmt.Errorf("create its disk: %w", err)
	}
	if err := writeConfigDrive(d.path(configDriveDir), spec, nics); err != nil {
		return "", fmt.Errorf("write its config drive: %w", err)
	}
	if err := writeISO(d.path(configDriveDir), d.path(configDriveFile)); err != nil {
		return "", fmt.Errorf("write its config drive's image: %w", err)
	}
	configDrive := drive{file: d.path(configDriveFile), readOnly: true, name: "sr0", link: "disk/by-label/" + configDriveLabel}
	return d, h.drivesOf(spec.ID).add(configDriveLabel, configDrive)
}

// SetPorts plugs and unplugs the NICs of a running server.
func (h *Host) SetPorts(ctx context.Context, id string, portIDs []string) error {
	if s := h.server(id); s != nil && s.running() {
		return s.nics.set(ctx, portIDs)
	}
	return nil
}

// Stop cuts a server's power and keeps its disk.
func (h *Host) Stop(ctx context.Context, id string) error {
	s := h.server(id)
	if s == nil {
		return nil
	}
	s.cutPower()
	return s.awaitOff(ctx)
}

// Destroy stops a server and removes its disk. An unknown ID is no error.
func (h *Host) Destroy(ctx context.Context, id string) error {
	h.open.RLock()
	defer h.open.RUnlock()
	if h.closed || !isPlainName(id) {
		return nil
	}
	stopErr := h.Stop(ctx, id)
	if h.Running(id) {
		return stopErr
	}
	h.mu.Lock()
	delete(h.servers, id)
	delete(h.drives, id)
	h.mu.Unlock()
	d, err := h.disk(id)
	if err == nil {
		err = d.remove()
	}
	return errors.Join(stopErr, err)
}

// Running is false once a server is stopped or has powered itself off.
func (h *Host) Running(id string) bool {
	s := h.server(id)
	return s != nil && s.running()
}

// Console returns what a server has written to its console, over all its
// boots. That is nothing for a server that never started.
func (h *Host) Console(id string) ([]byte, error) {
	d, err := h.disk(id)
	if err != nil {
		return nil, err
	}
	log, err := os.ReadFile(d.path(consoleFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the console of server %s: %w", id, err)
	}
	return log, nil
}

func (h *Host) server(id string) *server {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.servers[id]
}

func (h *Host) disk(id string) (disk, error) {
	if !isPlainName(id) {
		return "", fmt.Errorf("%q is not a server ID", id)
	}
	return disk(filepath.Join(h.claim.disks(h.store.dir), id)), nil
}
