package nova

import (
	"context"
	"maps"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/cinder"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// A server's task_state.
const (
	taskBuild      = "spawning"
	taskPowerOff   = "powering-off"
	taskPowerOn    = "powering-on"
	taskReboot     = "rebooting"
	taskHardReboot = "rebooting_hard"
	taskDelete     = "deleting"
	taskSoftDelete = "soft-deleting"
	taskShelve     = "shelving"
	taskUnshelve   = "unshelving"
	taskRestore    = "restoring"
)

// driverTimeout bounds the driver's part of one task.
const driverTimeout = 3 * time.Minute

// task is work on a server that continues after the reply. A server has one at a time,
// and nothing else asks the driver about it meanwhile.
type task struct {
	name  string
	delay time.Duration
	// work runs without the lock. succeed runs under it, unless work failed or the task was superseded.
	work    func(context.Context) error
	succeed func()

	cancel context.CancelFunc
	done   chan struct{}
}

// taskService builds, starts, stops and deletes servers in the background. The state's mutex guards closed and fault.
type taskService struct {
	state   *state
	disks   *diskService
	closed  bool
	running sync.WaitGroup
	fault   func(server string) string
}

// begin starts a task, in place of any that the server has.
func (s *taskService) begin(srv *server, t *task) {
	if s.closed {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.cancel, t.done = cancel, make(chan struct{})
	previous := srv.task
	srv.task, srv.updated = t, time.Now()
	s.running.Go(func() {
		defer close(t.done)
		defer cancel()
		if previous != nil {
			previous.cancel()
			<-previous.done
		}
		s.finish(srv, t, t.run(ctx))
	})
}

func (t *task) run(ctx context.Context) error {
	select {
	case <-time.After(t.delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	return t.work(ctx)
}

func (s *taskService) finish(srv *server, t *task, err error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if srv.task != t {
		return
	}
	srv.task, srv.updated = nil, time.Now()
	if err != nil {
		s.state.config.Log.Error("server failed", "server", srv.name, "id", srv.id, "task", t.name, "error", err)
		srv.state, srv.fault = stateError, err.Error()
		return
	}
	t.succeed()
}

// Close interrupts all tasks and waits for them. It leaves running servers to the driver's owner.
func (s *Service) Close() { s.tasks.close() }

func (s *taskService) close() {
	s.state.mu.Lock()
	s.closed = true
	for _, srv := range s.state.servers.All() {
		if srv.task != nil {
			srv.task.cancel()
		}
	}
	s.state.mu.Unlock()
	s.running.Wait()
}

// starter copies what the driver needs to know, for use without the lock.
func (s *taskService) starter(srv *server) func(context.Context) error {
	machine := compute.Server{
		ID: srv.id, Name: srv.name, Hostname: srv.hostname, Zone: srv.zone, Image: srv.imageName,
		UserData: srv.reachableUserData(), Metadata: maps.Clone(srv.metadata),
		PortIDs: rest.Map(s.state.config.Network.NICs(srv.id, srv.portIDs), func(nic neutron.NIC) string { return nic.PortID }),
	}
	return func(ctx context.Context) error {
		if err := s.state.config.Network.Connect(ctx); err != nil {
			return err
		}
		return s.state.config.Driver.Start(ctx, machine)
	}
}

func (s *taskService) powerOff(srv *server) {
	s.begin(srv, &task{
		name:    taskPowerOff,
		work:    func(ctx context.Context) error { return s.state.config.Driver.Stop(ctx, srv.id) },
		succeed: func() { srv.state = stateStopped },
	})
}

// shelve cuts a server's power. It keeps its disk, ports and volumes, and still counts in the quota, as Nova's default has it.
func (s *taskService) shelve(srv *server) {
	s.begin(srv, &task{name: taskShelve, work: s.stopIfRunning(srv), succeed: func() { srv.state = stateShelved }})
}

func (s *taskService) stopIfRunning(srv *server) func(context.Context) error {
	return func(ctx context.Context) error {
		if !s.state.config.Driver.Running(srv.id) {
			return nil
		}
		return s.state.config.Driver.Stop(ctx, srv.id)
	}
}

// powerCycle boots a server, after cutting its power if it has any.
func (s *taskService) powerCycle(srv *server, name string) {
	start := s.starter(srv)
	s.begin(srv, &task{
		name: name,
		work: func(ctx context.Context) error {
			if err := s.stopIfRunning(srv)(ctx); err != nil {
				return err
			}
			return start(ctx)
		},
		succeed: func() { srv.state = stateActive },
	})
}

// softDelete only cuts a server's power. It keeps its ports and volumes.
func (s *taskService) softDelete(srv *server) {
	s.begin(srv, &task{
		name: taskSoftDelete, delay: s.state.config.DeleteTime,
		work:    s.stopIfRunning(srv),
		succeed: func() { srv.state = stateSoftDeleted },
	})
}

func (s *taskService) destroy(srv *server) {
	if !srv.launched.IsZero() {
		s.disks.advanceVolumes(srv, cinder.Detaching)
	}
	s.begin(srv, &task{
		name: taskDelete, delay: s.state.config.DeleteTime,
		work: func(ctx context.Context) error {
			if err := s.dismantle(ctx, srv); err != nil {
				return err
			}
			return s.disks.discardVolumes(ctx, srv)
		},
		succeed: func() { s.state.servers.Delete(srv.id) },
	})
}

func (s *taskService) dismantle(ctx context.Context, srv *server) error {
	if err := s.state.config.Driver.Destroy(ctx, srv.id); err != nil {
		return err
	}
	s.disks.advanceVolumes(srv, cinder.Available)
	s.state.config.Network.Release(srv.id)
	return s.state.config.Network.Connect(ctx)
}
