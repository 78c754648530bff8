package provision

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/tags"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
)

// Metadata describes the user's metadata and tags on a node's server and volumes.
type Metadata struct {
	Node   spec.Node
	Server engine.Out[string]
	// FormerKeys and FormerTags are those that an earlier cluster file may have set. No other is removed.
	FormerKeys, FormerTags []string
	// HasVolumes is false if Cinder need not be asked.
	HasVolumes bool
}

// metadataStep converges on the metadata and tags of one node.
type metadataStep struct {
	Builder
	wanted   Metadata
	serverID func() string
}

// Metadata sets the metadata and tags that are missing or have another value, and removes the former ones.
func (b Builder) Metadata(wanted Metadata) *engine.Step {
	step := b.Graph.Add(engine.Step{ID: "metadata/" + wanted.Node.Name, Title: "Metadata and tags", Phase: PhaseServers, Node: wanted.Node.Name})
	s := metadataStep{Builder: b, wanted: wanted, serverID: engine.Input(step, wanted.Server)}
	if step.Check = s.server; wanted.HasVolumes {
		step.Check = engine.Sequence(s.server, s.volumes)
	}
	return step
}

func (s metadataStep) server(ctx context.Context) (engine.Verdict, error) {
	found, err := s.Inventory.Servers.Select(ctx, resource.WithID(s.serverID()))
	if err != nil || len(found) == 0 {
		s.Inventory.Servers.Expire(resource.PollAge)
		return engine.Wait("Nova to list the server"), err
	}
	server, node, nova := found[0], s.wanted.Node, s.Inventory.Session.Compute
	change := func(summary string, request func(context.Context) error) (engine.Verdict, error) {
		return engine.Change(summary+" of server "+server.Name, func(ctx context.Context) error { return s.Inventory.Servers.Record(nil, request(ctx)) }), nil
	}
	if !maps.Equal(resource.AddedTo(server.Metadata, node.Metadata), server.Metadata) {
		return change("set the metadata", func(ctx context.Context) error {
			return servers.UpdateMetadata(ctx, nova, server.ID, servers.MetadataOpts(node.Metadata)).Err
		})
	}
	for _, key := range s.wanted.FormerKeys {
		_, has := server.Metadata[key]
		if _, wanted := node.Metadata[key]; has && !wanted {
			return change("remove the metadata "+key, func(ctx context.Context) error {
				return servers.DeleteMetadatum(ctx, nova, server.ID, url.PathEscape(key)).Err
			})
		}
	}
	if server.Tags == nil {
		return engine.Done(""), nil
	}
	kept := slices.DeleteFunc(slices.Clone(*server.Tags), func(tag string) bool { return slices.Contains(s.wanted.FormerTags, tag) })
	wanted := slices.Compact(slices.Sorted(slices.Values(append(kept, node.Tags...))))
	if slices.Equal(wanted, slices.Sorted(slices.Values(*server.Tags))) {
		return engine.Done(""), nil
	}
	return change("set the tags", func(ctx context.Context) error {
		return tags.ReplaceAll(ctx, nova, server.ID, tags.ReplaceAllOpts{Tags: append([]string{}, wanted...)}).Err
	})
}

func (s metadataStep) volumes(ctx context.Context) (engine.Verdict, error) {
	found, err := s.Inventory.Volumes.Select(ctx, func(l resource.Label) bool { return l.Owner == s.Owner && l.Node == s.wanted.Node.Name })
	for _, v := range found {
		kept := maps.Clone(v.Metadata)
		maps.DeleteFunc(kept, func(key, _ string) bool {
			return slices.Contains(s.wanted.FormerKeys, key) || key == spec.VolumeTagsKey && len(s.wanted.FormerTags) > 0
		})
		if wanted := resource.AddedTo(kept, s.wanted.Node.VolumeMetadata()); !maps.Equal(wanted, v.Metadata) {
			return engine.Change("set the metadata of volume "+v.Name, func(ctx context.Context) error {
				return s.Inventory.Volumes.Record(nil, volumes.Update(ctx, s.Inventory.Session.Volume, v.ID, volumes.UpdateOpts{Metadata: wanted}).Err)
			}), nil
		}
	}
	return engine.Done(""), err
}
