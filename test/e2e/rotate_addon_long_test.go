//go:build linux && e2e && long

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config"

	"example.com/kcl/internal/testkit/conftest"
)

const (
	ingressImage  = "registry.k8s.io/provider-os/octavia-ingress-controller:v1.36.0"
	ingressBinary = "/bin/octavia-ingress-controller"
)

// The sandbox has no add-on's image, so this test binary stands in for the
// ingress controller. Like that, it logs in once, and exits if it cannot.
func init() {
	if os.Args[0] != ingressBinary {
		return
	}
	global := must(conftest.Read(string(must(os.ReadFile("/etc/cloud/cloud.conf"))))).Global
	roots, caPEM := x509.NewCertPool(), must(os.ReadFile(global.CA_File))
	roots.AppendCertsFromPEM(caPEM)
	login := gophercloud.AuthOptions{
		IdentityEndpoint: global.Auth_URL, UserID: global.Trustee_ID, Password: global.Trustee_Password, Scope: &gophercloud.AuthScope{TrustID: global.Trust_ID},
	}
	if _, err := config.NewProviderClient(context.Background(), login, config.WithTLSConfig(&tls.Config{RootCAs: roots})); err != nil {
		log.Fatal(err)
	}
	fmt.Println(global.Trust_ID, strings.Count(string(caPEM), "BEGIN"))
	time.Sleep(aDay)
}

// loadIngress puts the stand-in's image on the first node.
func (r rotated) loadIngress(t *testing.T) {
	r.run(t, "", "install", "-D", must(os.Executable()), "layer"+ingressBinary).ok(t)
	r.run(t, "", "tar", "-C", "layer", "-cf", "layer.tar", "bin").ok(t)
	image := must(mutate.AppendLayers(empty.Image, must(tarball.LayerFromFile(r.path("layer.tar")))))
	file := must(image.ConfigFile())
	file.OS, file.Architecture = "linux", runtime.GOARCH
	must(0, tarball.WriteToFile(r.path("image.tar"), must(name.NewTag(ingressImage)), must(mutate.ConfigFile(image, file))))
	r.run(t, "", "scp", "-q", "-F", "ssh_config", "image.tar", r.server(0)+":/var/tmp/").ok(t)
	r.ssh(t, 0, "/opt/kcl/bin/ctr -n k8s.io images import /var/tmp/image.tar").ok(t)
}

// ingressHas demands that the add-on has logged in with the state's trust, and with so many CAs.
func (r rotated) ingressHas(t *testing.T, caCount int) {
	t.Helper()
	r.kubectl(t, "-n", "kube-system", "logs", "deployment/octavia-ingress").mustPrint(t, fmt.Sprint(r.saved().Cluster().Credential.ID, " ", caCount))
}
