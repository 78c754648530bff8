// Package externalgrpc serves the protocol of the Cluster Autoscaler's externalgrpc cloud provider, with mutual TLS.
package externalgrpc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

// Service is the full name of the gRPC service.
const Service = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"

// Provider answers the autoscaler. The protocol's other calls get an empty answer or, if they are optional, the code Unimplemented.
type Provider interface {
	NodeGroups(context.Context, *Empty) (*NodeGroups, error)
	NodeGroupForNode(context.Context, *NodeRequest) (*GroupOfNode, error)
	TargetSize(context.Context, *GroupRequest) (*TargetSize, error)
	Nodes(context.Context, *GroupRequest) (*Instances, error)
	Template(context.Context, *GroupRequest) (*Template, error)
	IncreaseSize(context.Context, *ResizeRequest) (*Empty, error)
	DecreaseTargetSize(context.Context, *ResizeRequest) (*Empty, error)
	DeleteNodes(context.Context, *DeleteRequest) (*Empty, error)
}

// NewServer returns a server on loopback that admits only the named user, with a certificate from the CA.
// It asks for the CA at each handshake, so that it follows a rotation.
func NewServer(p Provider, ca func() pki.Pair, user string) *grpc.Server {
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return tlsConfig(ca(), user) }}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)))
	nothing := func(context.Context, *Empty) (*Empty, error) { return &Empty{}, nil }
	server.RegisterService(&grpc.ServiceDesc{ServiceName: Service, Methods: []grpc.MethodDesc{
		method("NodeGroups", p.NodeGroups),
		method("NodeGroupForNode", p.NodeGroupForNode),
		method("NodeGroupTargetSize", p.TargetSize),
		method("NodeGroupNodes", p.Nodes),
		method("NodeGroupTemplateNodeInfo", p.Template),
		method("NodeGroupIncreaseSize", p.IncreaseSize),
		method("NodeGroupDecreaseTargetSize", p.DecreaseTargetSize),
		method("NodeGroupDeleteNodes", p.DeleteNodes),
		method("Refresh", nothing), method("Cleanup", nothing), method("GetAvailableGPUTypes", nothing),
		method("GPULabel", func(context.Context, *Empty) (*GPULabel, error) { return &GPULabel{Label: spec.GPULabel}, nil }),
	}}, nil)
	return server
}

func method[Request, Reply any](name string, call func(context.Context, *Request) (*Reply, error)) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Request)
		if err := decode(request); err != nil {
			return nil, err
		}
		return call(ctx, request)
	}}
}

func tlsConfig(ca pki.Pair, user string) (*tls.Config, error) {
	pair, err := ca.Issue(pki.Request{Name: "kcl-agent", Hosts: []string{"127.0.0.1"}})
	if err != nil {
		return nil, err
	}
	certificate, err := pair.TLS()
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM([]byte(ca.Cert))
	return &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients,
		// Every kubelet has a client certificate from this CA too.
		VerifyConnection: func(connection tls.ConnectionState) error {
			if connection.PeerCertificates[0].Subject.CommonName != user {
				return errors.New("only " + user + " may call the agent")
			}
			return nil
		},
	}, err
}
