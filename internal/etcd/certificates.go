package etcd

// Where a member has its certificates. etcd reads them at each handshake, so new ones need no restart.
const (
	ServerCertFile = pkiDir + "server.crt"
	PeerCertFile   = pkiDir + "peer.crt"
)
