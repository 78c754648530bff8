package netcfg

// Where a node has flannel's certificate for etcd, and a control-plane node root's.
const (
	ClientCertFile = pkiDir + "client.crt"
	RootCertFile   = pkiDir + "root.crt"
	RootKeyFile    = pkiDir + "root.key"
)
