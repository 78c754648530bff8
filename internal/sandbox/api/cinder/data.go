package cinder

import (
	"context"
	"errors"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

const (
	// RootDevice is where a server has the volume that it boots from. That volume holds no data, since the server boots its image.
	RootDevice  = "/dev/vda"
	copyTimeout = 3 * time.Minute
)

// noStorage serves a cloud without machines, whose volumes hold no data.
type noStorage struct{}

func (noStorage) Attach(string, compute.Volume) error          { return nil }
func (noStorage) Detach(context.Context, string, string) error { return nil }
func (noStorage) Copy(context.Context, string, string) error   { return nil }
func (noStorage) Erase(string) error                           { return nil }

// present shows a volume to its server at its current size.
func (s *state) present(v *volume) error {
	if v.attachment.device == RootDevice {
		return nil
	}
	return s.config.Storage.Attach(v.attachment.serverID, compute.Volume{ID: v.id, Device: v.attachment.device, Bytes: int64(v.size) << 30})
}

func (s *state) copyData(fromID, toID string) error {
	ctx, cancel := context.WithTimeout(context.Background(), copyTimeout)
	defer cancel()
	return s.config.Storage.Copy(ctx, fromID, toID)
}

// erase removes the data of a volume or snapshot whose deletion cannot fail anymore.
func (s *state) erase(id string) {
	if err := s.config.Storage.Erase(id); err != nil {
		s.config.Log.Error("a deleted volume's data is left", "id", id, "error", err)
	}
}

// Attach puts a volume in use by a server that exists already.
func (s *Service) Attach(caller rest.Caller, id, serverID, device string) error {
	if err := s.Reserve(caller, id, serverID, device); err != nil {
		return err
	}
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	v, err := s.state.find(caller, id)
	if err != nil {
		return err
	}
	if err := s.state.present(v); err != nil {
		v.advance(Available)
		return errors.Join(err, s.state.config.Storage.Detach(context.Background(), serverID, id))
	}
	v.advance(InUse)
	return nil
}

// BeginDetach marks a volume as detaching, and returns the function that completes this, which may wait for the server.
// If that function fails, the volume is in use again.
func (s *Service) BeginDetach(caller rest.Caller, id string) (finish func(context.Context) error, err error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	v, err := s.state.find(caller, id)
	if err != nil {
		return nil, err
	}
	if v.status != InUse {
		return nil, rest.BadRequest("Invalid volume: Invalid input received: Invalid volume: Unable to detach volume. " +
			"Volume status must be 'in-use' and attach_status must be 'attached' to detach.")
	}
	v.become(Detaching)
	attached := v.attachment
	return func(ctx context.Context) error {
		err := s.state.config.Storage.Detach(ctx, attached.serverID, id)
		s.state.mu.Lock()
		defer s.state.mu.Unlock()
		switch {
		case v.attachment != attached: // The server was deleted meanwhile.
		case err != nil:
			v.become(InUse)
		default:
			v.advance(Available)
		}
		return err
	}, nil
}

// act serves the one volume action that the sandbox has.
func (s *volumeService) act(r *rest.Request) (rest.Reply, error) {
	v, err := s.state.find(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	var in struct {
		Size int `json:"new_size"`
	}
	if err := r.Decode("os-extend", &in); err != nil {
		return rest.Reply{}, err
	}
	if v.status != Available && (v.status != InUse || !atLeast(r, 42)) {
		return rest.Reply{}, rest.BadRequest("Invalid volume: Volume %s status must be 'available' to extend, currently %s.", v.id, v.status)
	}
	if in.Size <= v.size {
		return rest.Reply{}, rest.BadRequest("Invalid input received: New size for extend must be greater than current size. "+
			"(current: %d, extended: %d).", v.size, in.Size)
	}
	if err := s.quotas.checkGigabytes(v.projectID, in.Size-v.size); err != nil {
		return rest.Reply{}, err
	}
	v.size, v.updated = in.Size, time.Now()
	if v.status == InUse {
		if err := s.state.present(v); err != nil {
			return rest.Reply{}, err
		}
	}
	return rest.Accepted(nil)
}
