package cinder

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

type attachment struct {
	id, serverID, device string
	// completed is the zero value until the volume is in use.
	completed time.Time
}

// attachments shows none for a volume that is only reserved.
func (v *volume) attachments() []rest.Object {
	a := v.attachment
	if a == nil || a.completed.IsZero() {
		return []rest.Object{}
	}
	return []rest.Object{{
		"id": v.id, "volume_id": v.id, "attachment_id": a.id, "server_id": a.serverID,
		"device": a.device, "host_name": nil, "attached_at": timestamp(a.completed),
	}}
}

// Create begins to make a volume on Nova's behalf.
func (s *Service) Create(caller rest.Caller, in Request) (id string, err error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	v, err := s.volumes.add(caller, in)
	if err != nil {
		return "", err
	}
	return v.id, nil
}

// Await waits until a new volume has become available, or has failed to.
func (s *Service) Await(ctx context.Context, id string) error {
	s.state.mu.Lock()
	v, ok := s.state.volumes.Get(id)
	s.state.mu.Unlock()
	if !ok {
		return nil
	}
	select {
	case <-v.settled:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for volume %s: %w", id, ctx.Err())
	}
}

// HasType reports whether a volume type has the given name or ID.
func (s *Service) HasType(ref string) bool {
	_, err := s.types.findType(ref)
	return err == nil
}

// Describe returns a volume's status and the name of its image, which is empty unless it is bootable.
func (s *Service) Describe(caller rest.Caller, id string) (status Status, image string, err error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	v, err := s.state.find(caller, id)
	if err != nil {
		return "", "", err
	}
	return v.status, v.image.BootName(), nil
}

// Reserve sets an available volume aside for a server.
func (s *Service) Reserve(caller rest.Caller, id, serverID, device string) error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	v, err := s.state.find(caller, id)
	if err != nil {
		return err
	}
	if v.status != Available {
		return rest.BadRequest("Invalid volume: Volume %s status must be available to reserve, but the current status is %s.", id, v.status)
	}
	v.attachment = &attachment{id: uuid.NewString(), serverID: serverID, device: device}
	v.become(Reserved)
	return nil
}

// Advance takes a server's volumes to Attaching, InUse, Detaching or, which frees them, Available.
func (s *Service) Advance(serverID string, status Status) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	for _, v := range s.state.volumesOf(serverID) {
		v.advance(status)
	}
}

// Present gives a server the devices of the volumes that it has reserved.
func (s *Service) Present(serverID string) error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	for _, v := range s.state.volumesOf(serverID) {
		if err := s.state.present(v); err != nil {
			return err
		}
	}
	return nil
}

func (s *state) volumesOf(serverID string) []*volume {
	return s.volumes.Where(func(v *volume) bool { return v.attachment != nil && v.attachment.serverID == serverID })
}

func (v *volume) advance(status Status) {
	v.become(status)
	switch status {
	case InUse:
		v.attachment.completed = v.updated
	case Available:
		v.attachment = nil
	}
}

// Discard deletes a volume that was to end with its server. One that is busy by now stays.
func (s *Service) Discard(id string) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if v, ok := s.state.volumes.Get(id); ok {
		s.volumes.remove(v)
	}
}
