package install

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

// Any login survives the URL and the shell, and stays out of user-data.
func FuzzProxyLogin(f *testing.F) {
	f.Add("nodes", "plain")
	f.Add(`DOMAIN\研究`, "\"$(exit 1)`x` @:/#?%41;\n'")
	f.Fuzz(func(t *testing.T, user, password string) {
		config, err := Proxy(spec.Proxy{URL: "http://proxy.example.org:3128", User: "u" + user}, password, []string{"runtime.service"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		shell := exec.Command("sh")
		shell.Stdin = strings.NewReader(config.Early().Files[0].Content + `printf %s "$https_proxy"`)
		out, err := shell.Output()
		address, parseErr := url.Parse(string(out))
		if err != nil || parseErr != nil {
			t.Fatalf("%q: %v, %v", out, err, parseErr)
		}
		if got, _ := address.User.Password(); got != password || address.User.Username() != "u"+user || address.Host != "proxy.example.org:3128" {
			t.Errorf("the login came back as %q", out)
		}
		for _, file := range config.Public().Files {
			if strings.Contains(file.Content, "proxy.example.org") {
				t.Errorf("%s would be in user-data", file.Path)
			}
		}
	})
}
