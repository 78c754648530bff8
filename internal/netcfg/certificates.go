package netcfg

// The paths of flannel's client certificate for etcd, and of the certificate of etcd's root user, which only control-plane nodes have.
const (
	ClientCertFile = pkiDir + "client.crt"
	RootCertFile   = pkiDir + "root.crt"
	RootKeyFile    = pkiDir + "root.key"
)
