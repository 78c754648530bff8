package compute

import "context"

// Storage is a Driver whose volumes hold data. A volume that was never attached or copied to is blank.
type Storage interface {
	// Attach gives a server the volume until it is detached, also after a restart. For a volume that is attached already, it applies a larger size.
	Attach(serverID string, volume Volume) error
	// Detach takes a volume from a server. It fails while the server has the volume mounted.
	Detach(ctx context.Context, serverID, volumeID string) error
	// Copy gives a new volume or snapshot the data of another.
	Copy(ctx context.Context, fromID, toID string) error
	// Erase removes the data of a volume or snapshot.
	Erase(id string) error
}

// Volume is what a hypervisor is told about a data volume.
type Volume struct {
	ID string
	// Device is the volume's path on the server, such as /dev/vdb.
	Device string
	Bytes  int64
}
