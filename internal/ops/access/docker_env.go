package access

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm"
	"example.com/kcl/internal/swarm/dockerd"
)

const (
	dockerDir = "docker"
	// dockerRenewal is the minimum validity that a certificate has left when it is handed out.
	dockerRenewal = 180 * 24 * time.Hour
)

// DockerEnv is the environment of a docker client. Its JSON keys are the names of the variables.
type DockerEnv struct {
	Host      string `json:"DOCKER_HOST"`
	TLSVerify string `json:"DOCKER_TLS_VERIFY"`
	CertPath  string `json:"DOCKER_CERT_PATH"`
}

// WriteDockerEnv writes an administrator's certificate to the state directory, and
// returns the variables that use it.
func WriteDockerEnv(c *existing.Cluster) (DockerEnv, error) {
	record := c.Store.Cluster()
	if !record.Spec.Swarm() {
		return DockerEnv{}, failure.New(failure.BadInput, "cluster %s runs Kubernetes, so it has no Docker API to connect to", record.Name).
			WithFix("Use `kcl kubeconfig -c %s`.", record.Name)
	}
	if !c.Store.Address().IsValid() {
		return DockerEnv{}, c.Clients.NotCreatedYet("address")
	}
	dir, err := filepath.Abs(filepath.Join(c.Store.Dir(), dockerDir))
	if err != nil {
		return DockerEnv{}, err
	}
	client, err := dockerClient(c, dir)
	for name, text := range map[string]string{"ca.pem": record.Keys[state.DockerCA].Cert, "cert.pem": client.Cert, "key.pem": client.Key} {
		if err == nil {
			_, err = c.Store.Files().Write(filepath.Join(dockerDir, name), []byte(text))
		}
	}
	return DockerEnv{Host: swarm.ServerURL(c.Store.Address()), TLSVerify: "1", CertPath: dir}, err
}

// dockerClient keeps a certificate that is still good, because docker in another shell may
// have read the certificate but not yet the key.
func dockerClient(c *existing.Cluster, dir string) (pki.Pair, error) {
	// A file that cannot be read is replaced.
	cert, _ := os.ReadFile(filepath.Join(dir, "cert.pem"))
	key, _ := os.ReadFile(filepath.Join(dir, "key.pem"))
	saved := pki.Pair{Cert: string(cert), Key: string(key)}
	ca := c.Store.Cluster().Keys[state.DockerCA]
	if expires, _ := saved.Expires(); saved.Satisfies(swarm.ClientRequest()) && saved.SignedBy(ca) && expires.Sub(c.Env.Time()) > dockerRenewal {
		return saved, nil
	}
	return ca.Issue(swarm.ClientRequest())
}

// DockerEnvNote says what else the user needs to know to use the variables. It may be empty.
func DockerEnvNote(c *existing.Cluster) string {
	if c.Clients.Bastion == nil {
		return failoverNote(c, "set DOCKER_HOST to", func(_ string, address netip.Addr) string { return swarm.ServerURL(address) })
	}
	return fmt.Sprintf("The API is behind the bastion. From outside, run `kcl ssh --config > ssh_config` and "+
		"`ssh -F ssh_config -N -L %[1]d:127.0.0.1:%[1]d %[2]s`, and set DOCKER_HOST=tcp://127.0.0.1:%[1]d.", dockerd.APIPort, c.Clients.Nodes[0].Server)
}
