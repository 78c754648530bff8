package nova

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kcl/internal/sandbox/api/cinder"
)

// FailBuilds has fault decide, by name, each new server's fate. An empty answer lets it build.
func (s *Service) FailBuilds(fault func(server string) string) {
	s.state.locked(func() { s.tasks.fault = fault })
}

// failed returns a server's fault. Those are in Nova's words, and so whole sentences.
func failed(format string, args ...any) error { return fmt.Errorf(format, args...) }

func (s *taskService) build(srv *server) {
	start := s.starter(srv)
	if s.fault != nil {
		if cause := s.fault(srv.name); cause != "" {
			start = func(context.Context) error { return errors.New(cause) }
		}
	}
	scheduled := srv.host != host{}
	s.begin(srv, &task{
		name: taskBuild, delay: s.state.config.BuildTime,
		work: func(ctx context.Context) error {
			if !scheduled {
				// No host has seen the server, so its volumes stay reserved until it is deleted.
				s.state.config.Network.Release(srv.id)
				return errors.Join(failed("No valid host was found. There are not enough hosts available."), s.state.config.Network.Connect(ctx))
			}
			return s.spawn(ctx, srv, start)
		},
		succeed: func() { srv.state, srv.launched = stateActive, time.Now() },
	})
}

// spawn runs without the lock.
func (s *taskService) spawn(ctx context.Context, srv *server, start func(context.Context) error) error {
	if err := s.prepareDisks(ctx, srv); err != nil {
		err = errors.Join(err, s.abandon(ctx, srv), s.disks.discardVolumes(ctx, srv))
		return failed("Build of instance %s aborted: %w", srv.id, err)
	}
	s.disks.advanceVolumes(srv, cinder.Attaching)
	if err := start(ctx); err != nil {
		// Nova often hides the cause, which here is the only clue to what is wrong with the host.
		return failed("Exceeded maximum number of retries. Last exception: %w", errors.Join(err, s.abandon(ctx, srv)))
	}
	s.disks.advanceVolumes(srv, cinder.InUse)
	return nil
}

// prepareDisks is where an image's virtual size first matters: the API looks only at the size of its file.
func (s *taskService) prepareDisks(ctx context.Context, srv *server) error {
	if err := srv.checkRootDisk(srv.image.VirtualSize); err != nil {
		return err
	}
	if err := s.disks.makeVolumes(ctx, srv); err != nil {
		return err
	}
	return s.disks.presentVolumes(srv)
}

// abandon gives back the host, ports and volumes of a server that never ran.
func (s *taskService) abandon(ctx context.Context, srv *server) error {
	s.state.locked(func() { srv.host = host{} })
	return s.dismantle(ctx, srv)
}
