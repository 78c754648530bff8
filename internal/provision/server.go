package provision

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

const serverTimeout = 15 * time.Minute

func serverShelf(s *cloud.Session) *shelf[servers.Server] {
	return &shelf[servers.Server]{
		kind: "server",
		list: func(ctx context.Context) ([]servers.Server, error) {
			return listAll(ctx, servers.List(s.Compute, nil), servers.ExtractServers)
		},
		label: func(v servers.Server) label {
			return label{id: v.ID, name: v.Name, owner: serverOwner(v), created: v.Created}
		},
		remove: func(ctx context.Context, id string) error { return servers.Delete(ctx, s.Compute, id).Err },
	}
}

func serverOwner(s servers.Server) Owner {
	return Owner{Name: s.Metadata[metaCluster], ID: s.Metadata[metaID]}
}

func deleting(s servers.Server) bool { return s.TaskState == "deleting" }

// ServerStatus is what Nova says of a node's server.
type ServerStatus struct {
	ID     string
	Status string
}

// Servers returns the cluster's servers, by node name. One that is being
// deleted counts as gone.
func (p *Project) Servers(ctx context.Context, owner Owner) (map[string]ServerStatus, error) {
	found, err := p.servers.owned(ctx, owner)
	if err != nil {
		return nil, err
	}
	byNode := map[string]ServerStatus{}
	for _, s := range found {
		if !deleting(s) {
			byNode[s.Metadata[metaNode]] = ServerStatus{ID: s.ID, Status: s.Status}
		}
	}
	return byNode, nil
}

// ConfirmGone asks after a server that a listing left out, since Nova silently
// omits those of a cell that is down. An empty ID is gone.
func (p *Project) ConfirmGone(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	switch server, err := servers.Get(ctx, p.session.Compute, id).Extract(); {
	case cloud.Status(err) == http.StatusNotFound, err == nil && deleting(*server):
		return nil
	case err != nil:
		return fmt.Errorf("server %s is not in Nova's list, and may still exist: %w", id, cloud.Explain(err))
	default:
		return refuse("If its "+metaID+", "+metaCluster+" or "+metaNode+" metadata was changed, put that back. Otherwise try again later.",
			"server %s (%s) exists, but Nova does not list it as this cluster's", server.Name, id)
	}
}

// Console returns a server's console log.
func (p *Project) Console(ctx context.Context, serverID string) (string, error) {
	text, err := servers.ShowConsoleOutput(ctx, p.session.Compute, serverID, servers.ShowConsoleOutputOpts{}).Extract()
	return text, cloud.Explain(err)
}

// Server describes a node's server.
type Server struct {
	Node     spec.Node
	ImageID  string
	FlavorID string
	Port     engine.Out[Port]
	// KnownID is the ID of the server that the node had before, if any.
	KnownID func() string
	// Blank is true while the node has never been reached, and so holds no data.
	Blank func() bool
	// UserData is called just before a server is requested, and may refuse.
	UserData func() ([]byte, error)
}

// serverStep converges on one running server.
type serverStep struct {
	Builder
	Server
	port func() Port
	// requested is true once this run has asked for a server.
	requested bool
}

// Server makes a node's server, waits until it runs, and gives its ID.
func (b Builder) Server(server Server) engine.Out[string] {
	step := b.Graph.Add(engine.Step{
		ID: "server/" + server.Node.Name, Title: "Server", Phase: PhaseServers, Node: server.Node.Name, Timeout: serverTimeout,
		Fix: "See `openstack server show " + server.Node.Server + "`, then run the same command again.",
	})
	s := &serverStep{Builder: b, Server: server, port: engine.Input(step, server.Port)}
	return engine.Output(step, s.check)
}

func (s *serverStep) check(ctx context.Context) (string, engine.Verdict, error) {
	s.servers.expire(pollAge)
	found, err := s.servers.find(ctx, func(v servers.Server) bool {
		return serverOwner(v) == s.Owner && v.Metadata[metaNode] == s.Node.Name
	})
	if err != nil {
		return "", engine.Verdict{}, err
	}
	if len(found) == 0 {
		return "", engine.Change("create server "+s.Node.Server, s.create), s.ConfirmGone(ctx, s.KnownID())
	}
	if len(found) > 1 {
		verdict, err := s.removeTwin(found)
		return "", verdict, err
	}
	verdict, err := s.judge(found[0])
	return found[0].ID, verdict, err
}

func (s *serverStep) judge(server servers.Server) (engine.Verdict, error) {
	switch {
	case deleting(server):
		return engine.Wait("the old server to be deleted"), nil
	case server.Status == "ACTIVE":
		return engine.Done(server.ID), nil
	case server.Status == "ERROR" && !s.requested && s.Blank():
		return engine.Destroy("remove server "+server.Name+", which failed to build", s.remove(server.ID)), nil
	case server.Status == "ERROR":
		return engine.Verdict{}, failure.New(failure.Failed, "server %s is in ERROR: %s", server.Name, cmp.Or(server.Fault.Message, "Nova gives no reason")).
			WithFix("Mend the cause, then run the same command again. It replaces a server that never booted, and no other.")
	case server.Status == "SHUTOFF" && server.TaskState == "":
		return engine.Change("start server "+server.Name, func(ctx context.Context) error {
			return s.servers.record(nil, servers.Start(ctx, s.session.Compute, server.ID).Err)
		}), nil
	case server.Status != "BUILD" && server.TaskState == "" && !strings.Contains(server.Status, "REBOOT"):
		return engine.Verdict{}, fmt.Errorf("server %s is %s, and kcl did not put it there", server.Name, server.Status)
	}
	return engine.Wait("Nova to run the server (%s)", strings.TrimSpace(server.Status+" "+server.TaskState)), nil
}

// removeTwin removes a server that a late reply left. Only one of the twins can
// hold the port, and the other ends in ERROR with no address.
func (s *serverStep) removeTwin(twins []servers.Server) (engine.Verdict, error) {
	for _, twin := range twins {
		switch {
		case deleting(twin), twin.Status == "BUILD":
			return engine.Wait("Nova to settle a duplicate server"), nil
		case twin.Status == "ERROR" && len(twin.Addresses) == 0:
			return engine.Destroy("remove the duplicate server "+twin.ID, s.remove(twin.ID)), nil
		}
	}
	return engine.Verdict{}, failure.New(failure.Failed, "servers %s and %s are both marked as %s", twins[0].ID, twins[1].ID, s.Node.Name).
		WithFix("Delete the one that is not in the cluster, or remove its %s metadata.", metaID)
}

func (s *serverStep) remove(id string) func(context.Context) error {
	return func(ctx context.Context) error {
		defer s.servers.expire(0)
		return s.servers.request(ctx, id)
	}
}

func (s *serverStep) create(ctx context.Context) error {
	userData, err := s.UserData()
	if err != nil {
		return err
	}
	opts := servers.CreateOpts{
		Name: s.Node.Server, ImageRef: s.ImageID, FlavorRef: s.FlavorID,
		Networks: []servers.Network{{Port: s.port().ID}},
		Metadata: map[string]string{metaCluster: s.Owner.Name, metaID: s.Owner.ID, metaNode: s.Node.Name},
		// Encoded here, because gophercloud guesses whether it already is.
		UserData: base64.StdEncoding.AppendEncode(nil, userData),
	}
	if s.session.TagsServers() {
		opts.Tags = []string{metaID + "=" + s.Owner.ID}
	}
	s.requested = true
	server, err := servers.Create(ctx, s.session.Compute, opts, nil).Extract()
	if err == nil {
		// The reply holds little more than the ID.
		server.Name, server.Metadata, server.Status = opts.Name, opts.Metadata, "BUILD"
	}
	return s.servers.record(server, err)
}
