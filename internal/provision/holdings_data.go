package provision

import (
	"cmp"
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/cloud"
)

const (
	// The CSI driver's key of metadata, and its description.
	csiCluster     = "cinder.csi.openstack.org/cluster"
	csiDescription = "Created by OpenStack Cinder CSI driver"

	holdsData = "it holds data"
)

func snapshotShelf(s *cloud.Session) *shelf[snapshots.Snapshot] {
	return &shelf[snapshots.Snapshot]{
		kind: KindSnapshot,
		list: func(ctx context.Context) ([]snapshots.Snapshot, error) {
			if s.Volume == nil {
				return nil, nil
			}
			return listAll(ctx, snapshots.ListDetail(s.Volume, nil), snapshots.ExtractSnapshots)
		},
		label:  func(s snapshots.Snapshot) label { return label{id: s.ID, name: s.Name, created: s.CreatedAt} },
		remove: func(ctx context.Context, id string) error { return snapshots.Delete(ctx, s.Volume, id).Err },
	}
}

// MayListData returns Cinder's answer if it will never show this login volumes and snapshots.
func (p *Project) MayListData(ctx context.Context) error {
	if err := p.volumes.refusal(ctx); err != nil {
		return err
	}
	return p.snapshots.refusal(ctx)
}

func dataUser(metadata map[string]string) Owner { return ownerNamed(metadata[csiCluster]) }

// dataUsers lists the clusters that are named in Cinder, with repeats.
func (p *Project) dataUsers(ctx context.Context, scope Scope) (owners []Owner, err error) {
	if !scope.Data {
		return nil, nil
	}
	disks, err := p.volumes.all(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range disks {
		owners = append(owners, dataUser(v.Metadata))
	}
	shots, err := p.snapshots.all(ctx)
	for _, shot := range shots {
		owners = append(owners, dataUser(shot.Metadata))
	}
	return owners, err
}

// data keeps the snapshots of a volume that someone else uses, and a volume whose snapshot stays.
func (s *sorter) data(ctx context.Context) (disks []volumes.Volume, shots []snapshots.Snapshot, err error) {
	if !s.Data {
		return nil, nil, nil
	}
	var (
		named     []volumes.Volume
		all       []snapshots.Snapshot
		strangers []servers.Server
	)
	if err := together(ctx, into(&named, s.namedVolumes), into(&all, s.project.snapshots.all), into(&strangers, s.strangers)); err != nil {
		return nil, nil, err
	}
	claimed, pinned := map[string]string{}, map[string]string{}
	for _, v := range named {
		claimed[v.ID] = whyNotOurs(v, strangers)
	}
	for _, shot := range all {
		why := s.unasked()
		if claimed[shot.VolumeID] != "" {
			why = "its volume is kept"
		}
		ours := dataUser(shot.Metadata) == s.owner
		if ours && s.goes(Resource{Kind: KindSnapshot, ID: shot.ID, Name: shot.Name}, why) {
			shots = append(shots, shot)
		} else if !ours || s.DeleteData {
			pinned[shot.VolumeID] = "its snapshot " + shot.ID + " is not the cluster's to remove"
		}
	}
	for _, v := range named {
		if s.goes(Resource{Kind: KindDataVolume, ID: v.ID, Name: v.Name}, cmp.Or(claimed[v.ID], pinned[v.ID], s.unasked())) {
			disks = append(disks, v)
		}
	}
	return disks, shots, nil
}

func (s *sorter) unasked() string {
	if s.DeleteData {
		return ""
	}
	return holdsData
}

func (s *sorter) namedVolumes(ctx context.Context) ([]volumes.Volume, error) {
	return s.project.volumes.find(ctx, func(v volumes.Volume) bool { return dataUser(v.Metadata) == s.owner })
}

func (s *sorter) strangers(ctx context.Context) ([]servers.Server, error) {
	return s.project.servers.find(ctx, func(server servers.Server) bool { return s.project.servers.label(server).owner != s.owner })
}

// whyNotOurs knows that a clone inherits metadata but no description, and that
// a volume restored from a backup inherits both.
func whyNotOurs(v volumes.Volume, strangers []servers.Server) string {
	for _, server := range strangers {
		// Only Nova tells of a volume that is reserved for a shelved server.
		if slices.ContainsFunc(server.AttachedVolumes, func(a servers.AttachedVolume) bool { return a.ID == v.ID }) ||
			slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == server.ID }) {
			return "it is attached to server " + cmp.Or(server.Name, server.ID) + ", which is not the cluster's"
		}
	}
	switch {
	case slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == "" }):
		return "it is attached to a host outside Nova"
	case v.Status == "awaiting-transfer":
		return "it is being given to another project"
	case v.Metadata["src_backup_id"] != "":
		return "it was restored from a backup, perhaps not by the cluster"
	case (v.SourceVolID != "" || v.SnapshotID != "") && v.Description != csiDescription:
		return "it is a copy that the cluster did not make"
	}
	return ""
}
