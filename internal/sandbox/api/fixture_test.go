// The tests here need the sandbox's options, driver or clock, an administrator, or
// a part of OpenStack that the real services of the tests lack. Any other belongs in internal/testkit/contract.
package api_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/pagination"
	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
)

type object = map[string]any

// testCloud is a cloud on a loopback port.
type testCloud struct {
	*api.Cloud
	t   *testing.T
	url string
	// client trusts the CA that the cloud names, and no other.
	client http.Client
}

func newCloud(t *testing.T, options api.Options) *testCloud {
	t.Parallel()
	options.FilesDir = t.TempDir()
	cloud := api.New(options)
	server := httptest.NewUnstartedServer(cloud)
	if server.TLS = cloud.TLSConfig(); server.TLS != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cloud.CA()))
	// On a connection that it has used before, Go's client repeats a request that was cut.
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	t.Cleanup(func() {
		server.Close()
		check(t, cloud.Close())
	})
	return &testCloud{Cloud: cloud, t: t, url: server.URL, client: http.Client{Transport: transport}}
}

// entry reads the login of one clouds.yaml entry.
func (c *testCloud) entry(name string) gophercloud.AuthOptions {
	var file struct {
		Clouds map[string]struct{ Auth map[string]string }
	}
	check(c.t, yaml.Unmarshal(must(c.CloudsYAML(c.url, nil)), &file))
	auth := file.Clouds[name].Auth
	return gophercloud.AuthOptions{
		IdentityEndpoint: auth["auth_url"], Username: auth["username"], Password: auth["password"], DomainName: auth["user_domain_name"],
		Scope: &gophercloud.AuthScope{ProjectName: auth["project_name"], DomainName: auth["project_domain_name"] + auth["domain_name"]},
	}
}

// session is a logged-in user. Without a project it has only the identity client.
type session struct {
	t                                 *testing.T
	ctx                               context.Context
	identity, compute, network, image *gophercloud.ServiceClient
	userID, projectID                 string
}

func (c *testCloud) as(entry string) *session { return must(c.login(c.entry(entry))) }

func (c *testCloud) login(auth gophercloud.AuthOptions) (*session, error) {
	auth.IdentityEndpoint = c.url + "/identity"
	provider := must(openstack.NewClient(auth.IdentityEndpoint))
	provider.HTTPClient = c.client
	if err := openstack.Authenticate(c.t.Context(), provider, auth); err != nil {
		return nil, err
	}
	s := &session{t: c.t, ctx: c.t.Context(), identity: must(openstack.NewIdentityV3(provider, gophercloud.EndpointOpts{}))}
	token := tokens.Get(s.ctx, s.identity, provider.Token())
	s.userID = must(token.ExtractUser()).ID
	if project := must(token.ExtractProject()); project != nil {
		region := gophercloud.EndpointOpts{Region: api.Region}
		s.projectID = project.ID
		s.compute = must(openstack.NewComputeV2(provider, region))
		s.compute.Microversion = "2.52"
		s.network = must(openstack.NewNetworkV2(provider, region))
		s.image = must(openstack.NewImageV2(provider, region))
	}
	return s, nil
}

func (s *session) at(microversion string) *gophercloud.ServiceClient {
	client := *s.compute
	client.Microversion = microversion
	return &client
}

// send makes a request that gophercloud's option types cannot express.
func (s *session) send(client *gophercloud.ServiceClient, method, path string, body any) (object, error) {
	var reply object
	response, err := client.Request(s.ctx, method, client.ServiceURL(path),
		&gophercloud.RequestOpts{JSONBody: body, JSONResponse: &reply, OkCodes: []int{200, 201, 202, 204}})
	if err == nil {
		response.Body.Close()
	}
	return reply, err
}

func all[T any](s *session, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) []T {
	return must(extract(must(pager.AllPages(s.ctx))))
}

// must is for steps that set a test up. Its panic shows the line that failed.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// refused checks the status of an error and a part of its body.
func refused(t *testing.T, err error, status int, text string) {
	t.Helper()
	refusal, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok || refusal.Actual != status || !strings.Contains(string(refusal.Body), text) {
		t.Errorf("want %d with %q, got %.400v", status, text, err)
	} else if !strings.HasPrefix(refusal.ResponseHeader.Get("X-Openstack-Request-Id"), "req-") {
		t.Errorf("the %d has no request ID", status)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// fakeDriver records what it is told.
type fakeDriver struct {
	// start, if set, decides how each Start ends.
	start func(context.Context) error

	mu       sync.Mutex
	topology compute.Topology
	calls    []string
	running  map[string]compute.Server
}

func newDriver() *fakeDriver { return &fakeDriver{running: map[string]compute.Server{}} }

func (d *fakeDriver) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *fakeDriver) Connect(_ context.Context, topology compute.Topology) error {
	d.locked(func() { d.topology = topology })
	return nil
}

func (d *fakeDriver) Start(ctx context.Context, server compute.Server) error {
	if d.start != nil {
		if err := d.start(ctx); err != nil {
			return err
		}
	}
	d.locked(func() { d.calls, d.running[server.ID] = append(d.calls, "start"), server })
	return nil
}

func (d *fakeDriver) end(call, id string) error {
	d.locked(func() {
		d.calls = append(d.calls, call)
		delete(d.running, id)
	})
	return nil
}

func (d *fakeDriver) Stop(_ context.Context, id string) error    { return d.end("stop", id) }
func (d *fakeDriver) Destroy(_ context.Context, id string) error { return d.end("destroy", id) }
func (d *fakeDriver) Console(string) ([]byte, error)             { return []byte("one\ntwo\nthree\n"), nil }

func (*fakeDriver) SetPorts(context.Context, string, []string) error { return nil }

func (d *fakeDriver) Running(id string) (running bool) {
	d.locked(func() { _, running = d.running[id] })
	return running
}

func (d *fakeDriver) connected() (topology compute.Topology) {
	d.locked(func() { topology = d.topology })
	return topology
}
