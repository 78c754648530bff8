package externalgrpc

// The messages have the field numbers of upstream's externalgrpc.proto, and only the fields that kcl uses. Protobuf skips the others.
// Messages that look the same on the wire share one type.

// message gives a struct the methods by which the protobuf library knows it. The library takes the fields from their tags.
type message struct{}

// Reset does nothing, since each call decodes into a new value.
func (*message) Reset() {}

// ProtoMessage marks the type.
func (*message) ProtoMessage() {}

func (*message) String() string { return "a message of externalgrpc" }

// Empty is every message that has no field.
type Empty struct{ message }

// NodeGroup is a pool.
type NodeGroup struct {
	message
	ID      string `protobuf:"bytes,1,opt,name=id,proto3"`
	MinSize int32  `protobuf:"varint,2,opt,name=minSize,proto3"`
	MaxSize int32  `protobuf:"varint,3,opt,name=maxSize,proto3"`
}

// Node is a Kubernetes Node or, for an instance that has not registered, one whose name and provider ID are the instance's ID.
type Node struct {
	message
	ProviderID string `protobuf:"bytes,1,opt,name=providerID,proto3"`
	Name       string `protobuf:"bytes,2,opt,name=name,proto3"`
}

// NodeGroups answers NodeGroups.
type NodeGroups struct {
	message
	Groups []*NodeGroup `protobuf:"bytes,1,rep,name=nodeGroups,proto3"`
}

// NodeRequest asks for the group of a node.
type NodeRequest struct {
	message
	Node *Node `protobuf:"bytes,1,opt,name=node,proto3"`
}

// GroupOfNode answers NodeGroupForNode. It has no group for a node that is not autoscaled.
type GroupOfNode struct {
	message
	Group *NodeGroup `protobuf:"bytes,1,opt,name=nodeGroup,proto3"`
}

// GroupRequest asks about one group.
type GroupRequest struct {
	message
	ID string `protobuf:"bytes,1,opt,name=id,proto3"`
}

// TargetSize answers NodeGroupTargetSize.
type TargetSize struct {
	message
	Size int32 `protobuf:"varint,1,opt,name=targetSize,proto3"`
}

// ResizeRequest changes a group's target size. Delta is negative for a decrease.
type ResizeRequest struct {
	message
	Delta int32  `protobuf:"varint,1,opt,name=delta,proto3"`
	ID    string `protobuf:"bytes,2,opt,name=id,proto3"`
}

// DeleteRequest removes nodes from a group.
type DeleteRequest struct {
	message
	Nodes []*Node `protobuf:"bytes,1,rep,name=nodes,proto3"`
	ID    string  `protobuf:"bytes,2,opt,name=id,proto3"`
}

// Instances answers NodeGroupNodes.
type Instances struct {
	message
	Instances []*Instance `protobuf:"bytes,1,rep,name=instances,proto3"`
}

// Instance is a server, or stands for one that could not be created.
type Instance struct {
	message
	ID     string          `protobuf:"bytes,1,opt,name=id,proto3"`
	Status *InstanceStatus `protobuf:"bytes,2,opt,name=status,proto3"`
}

// The states of an instance.
const (
	Running  = 1
	Creating = 2
	Deleting = 3
)

// InstanceStatus has an error only for an instance that could not be created.
type InstanceStatus struct {
	message
	State int32          `protobuf:"varint,1,opt,name=instanceState,proto3"`
	Error *InstanceError `protobuf:"bytes,2,opt,name=errorInfo,proto3"`
}

// The classes of an InstanceError.
const (
	OutOfResources = 1
	OtherError     = 99
)

// InstanceError makes the autoscaler back off from the instance's group.
type InstanceError struct {
	message
	Code    string `protobuf:"bytes,1,opt,name=errorCode,proto3"`
	Message string `protobuf:"bytes,2,opt,name=errorMessage,proto3"`
	Class   int32  `protobuf:"varint,3,opt,name=instanceErrorClass,proto3"`
}

// Template answers NodeGroupTemplateNodeInfo with an encoded Node. Releases up to 1.34 read it from the first field, and later ones from the second.
type Template struct {
	message
	NodeInfo  []byte `protobuf:"bytes,1,opt,name=nodeInfo,proto3"`
	NodeBytes []byte `protobuf:"bytes,2,opt,name=nodeBytes,proto3"`
}

// GPULabel names the label of the nodes that have GPUs.
type GPULabel struct {
	message
	Label string `protobuf:"bytes,1,opt,name=label,proto3"`
}

// DeletionTaint is on a Node from when the autoscaler begins to drain it. It removes the taint if it changes its mind.
const DeletionTaint = "ToBeDeletedByClusterAutoscaler"
