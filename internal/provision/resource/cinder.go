package resource

import (
	"context"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"example.com/kcl/internal/cloud"
)

func snapshotCache(s *cloud.Session) *Cache[snapshots.Snapshot] {
	return &Cache[snapshots.Snapshot]{
		Kind: Kind{Name: KindSnapshot, Service: Cinder},
		List: func(ctx context.Context) ([]snapshots.Snapshot, error) {
			if s.Volume == nil {
				return nil, nil
			}
			return ListAll(ctx, snapshots.ListDetail(s.Volume, nil), snapshots.ExtractSnapshots)
		},
		Label:  func(s snapshots.Snapshot) Label { return Label{ID: s.ID, Name: s.Name, Created: s.CreatedAt} },
		Remove: func(ctx context.Context, id string) error { return snapshots.Delete(ctx, s.Volume, id).Err },
	}
}

// MayListData returns Cinder's answer if it will never show this login volumes and snapshots.
func (inv *Inventory) MayListData(ctx context.Context) error {
	if err := inv.Volumes.Refusal(ctx); err != nil {
		return err
	}
	return inv.Snapshots.Refusal(ctx)
}

func isCopy(v volumes.Volume) bool {
	return v.SourceVolID != "" || v.SnapshotID != "" || v.Metadata["src_backup_id"] != ""
}

func IsAttached(v volumes.Volume) bool {
	return slices.Contains([]string{"reserved", "attaching", "in-use", "detaching"}, v.Status)
}

func IsBroken(v volumes.Volume) bool { return strings.HasPrefix(v.Status, "error") }
