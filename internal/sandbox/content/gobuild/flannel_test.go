package gobuild

import (
	"fmt"
	"strings"
	"testing"
)

func backendImports(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintf(&text, "\t_ %q\n", flannelModule+"/pkg/backend/"+name)
	}
	return text.String()
}

func TestDropBackends(t *testing.T) {
	kept := backendImports("hostgw", "vxlan")
	got, err := dropBackends([]byte(backendImports("hostgw", "tencentvpc", "udp", "vxlan")))
	if err != nil || string(got) != kept {
		t.Errorf("got %q and %v, want %q", got, err, kept)
	}
	if _, err := dropBackends([]byte(kept)); err == nil {
		t.Error("a main.go in which nothing matched was accepted")
	}
}

func TestDropRequirements(t *testing.T) {
	got, err := dropRequirements([]byte(`module m
go 1.99.0
require example.com/used v1.0.0
require example.com/further v1.0.0 // indirect
require go.etcd.io/etcd/client/v3 v3.99.0
require github.com/tencentcloud/sdk v1.0.0
`))
	want := "module m go " + goVersion + " require example.com/used v1.0.0"
	if err != nil || strings.Join(strings.Fields(string(got)), " ") != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
