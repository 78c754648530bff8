package contract_test

import (
	"net/http/httptest"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/contract"
)

func TestSandbox(t *testing.T) { contract.Run(t, newSandbox) }

// newSandbox makes a whole cloud for each project, since its quota is the same for all.
func newSandbox(t *testing.T, needs contract.Needs) contract.Project {
	cloud := api.New(api.Options{
		PageSize: contract.PageSize, Quota: needs.Quota, ExistingNetworks: needs.SharedNetwork,
		Services: api.Services{Zones: []string{"nova", "annex"}},
	})
	server := httptest.NewServer(cloud)
	t.Cleanup(func() {
		server.Close()
		check(t, cloud.Close())
	})
	check(t, cloud.Inject(api.Fault{Kind: api.FaultServerError, Name: "^" + contract.DoomedServer + "$"}))

	text, err := cloud.CloudsYAML(server.URL, nil)
	check(t, err)
	var file struct {
		Clouds map[string]struct{ Auth map[string]string }
	}
	check(t, yaml.Unmarshal(text, &file))
	login := func(entry string) gophercloud.AuthOptions {
		auth := file.Clouds[entry].Auth
		return gophercloud.AuthOptions{
			Username: auth["username"], Password: auth["password"], DomainName: auth["user_domain_name"],
			Scope: &gophercloud.AuthScope{ProjectName: auth["project_name"], DomainName: auth["project_domain_name"] + auth["domain_name"]},
		}
	}
	return contract.Project{
		AuthURL: file.Clouds[api.MemberCloud].Auth["auth_url"], Region: api.Region, DoomedFlavor: "2",
		Member: login(api.MemberCloud), Other: login(api.OtherCloud), Trustee: login(api.TrusteeCloud), TrusteeAdmin: login(api.TrusteeAdminCloud),
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
