// Package autoscalertest makes the calls that the Cluster Autoscaler makes to an agent.
package autoscalertest

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/pki"
)

const callTimeout = 30 * time.Second

// Client calls the agent about one pool. It makes a new connection for each call, so that it follows a change of leader.
type Client struct {
	// CA issues the certificate of User, and is trusted.
	CA         pki.Pair
	User, Pool string
	Dial       func(ctx context.Context, address string) (net.Conn, error)
}

// New returns a client with the autoscaler's own name.
func New(ca pki.Pair, pool string, dial func(ctx context.Context, address string) (net.Conn, error)) Client {
	return Client{CA: ca, User: addons.AutoscalerUser, Pool: pool, Dial: dial}
}

// Call makes one call, and decodes its answer into reply.
func (c Client) Call(method string, request, reply any) error {
	config, err := c.CA.ClientConfig(c.User)
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+addons.AgentAddress, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithContextDialer(c.Dial))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	return conn.Invoke(ctx, "/"+externalgrpc.Service+"/"+method, request, reply)
}

// TargetSize returns the size that the autoscaler is to expect.
func (c Client) TargetSize() (int, error) {
	var reply externalgrpc.TargetSize
	err := c.Call("NodeGroupTargetSize", &externalgrpc.GroupRequest{ID: c.Pool}, &reply)
	return int(reply.Size), err
}

// Instances returns the pool's instances.
func (c Client) Instances() ([]*externalgrpc.Instance, error) {
	var reply externalgrpc.Instances
	err := c.Call("NodeGroupNodes", &externalgrpc.GroupRequest{ID: c.Pool}, &reply)
	return reply.Instances, err
}

// Increase asks for more nodes.
func (c Client) Increase(count int) error {
	return c.Call("NodeGroupIncreaseSize", &externalgrpc.ResizeRequest{ID: c.Pool, Delta: int32(count)}, &externalgrpc.Empty{})
}

// Delete asks for the removal of instances.
func (c Client) Delete(ids ...string) error {
	request := &externalgrpc.DeleteRequest{ID: c.Pool}
	for _, id := range ids {
		request.Nodes = append(request.Nodes, &externalgrpc.Node{ProviderID: id, Name: id})
	}
	return c.Call("NodeGroupDeleteNodes", request, &externalgrpc.Empty{})
}
