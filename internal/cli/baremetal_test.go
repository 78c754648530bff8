package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/distrotest"
)

const (
	bareMetal = "name: demo\nimage: debian-12\nflavor: bm.medium\nserverType: baremetal\n"
	// mixedMetal has a virtual node-0, and node-1 and node-2 on bare metal.
	mixedMetal = minimal + "workers: [{name: metal, count: 2, flavor: bm.medium, serverType: baremetal}]\n"
)

// hasBareMetal demands, of each server in order, that it was asked for as bare metal or that it was not.
func (w *world) hasBareMetal(want ...bool) {
	w.Helper()
	type server struct {
		Drive    string `json:"config_drive"`
		Metadata map[string]string
	}
	got, wanted := map[string]bool{}, map[string]bool{}
	for _, s := range get[server](w, w.session(api.MemberCloud).Compute, "servers", "servers", "detail") {
		marked := s.Metadata["kcl-server-type"] == "baremetal"
		if got[s.Metadata["kcl-node"]] = marked; marked != (s.Drive != "") {
			w.Errorf("a server has the config drive %q, and the metadata %v", s.Drive, s.Metadata)
		}
	}
	for i, physical := range want {
		wanted[fmt.Sprint("node-", i)] = physical
	}
	if diff := cmp.Diff(wanted, got); diff != "" {
		w.Error(diff)
	}
}

func TestBareMetalStandsBesideVirtualServers(t *testing.T) {
	t.Parallel()
	for _, profiles := range []string{"baremetal", "baremetal,provider-network"} {
		t.Run(profiles, func(t *testing.T) {
			w := newWorld(t, profile(t, strings.Split(profiles, ",")...))
			w.comesAndGoes(mixedMetal+"antiAffinity: soft", func() {
				w.hasBareMetal(false, true, true)
				w.counts(map[string]int{"server_group": 1, "volume": 0})
			}, "may filter nothing on bare metal (metal)")
		})
	}
}

func TestBareMetalNeedsNoServerGroupsAndNoSecurityGroups(t *testing.T) {
	w := newWorld(t, profile(t, "baremetal", "old-nova", "no-port-security"))
	w.comesAndGoes(bareMetal+"antiAffinity: soft", func() {
		w.hasBareMetal(true, true, true)
		w.counts(map[string]int{"server_group": 0, "security_group": 0})
	})
}

func TestPreflightComparesServerTypeAndFlavor(t *testing.T) {
	const untyped = "name: demo\nimage: debian-12\nflavor: bm.medium\n"
	w := newWorld(t, profile(t, "baremetal"))
	w.create(untyped+"serverType: virtual").is(t, 3, `:3:9: flavor: flavor "bm.medium" is bare metal, and serverType is virtual`)
	w.create(untyped, "--dry-run").is(t, 0, `flavor "bm.medium" is bare metal`, "Set `serverType: baremetal`")
	w.create(minimal+"serverType: baremetal", "--dry-run").is(t, 0, `flavor "m1.medium" does not look like bare metal`)
	w.create(bareMetal+"bootVolume: {size: 20}", "--dry-run").is(t, 0, "only if the cloud's operator has enabled it")
	doubtless := func(file string) {
		t.Helper()
		if r := w.create(file, "--dry-run").is(t, 0); strings.Contains(r.String(), "serverType") {
			t.Errorf("the plan doubts the type: %s", r)
		}
	}
	doubtless(mixedMetal)
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/os-extra_specs") {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	doubtless(bareMetal)
	w.isUntouched()
}

func TestQuotaThatMayNotCountBareMetalOnlyWarns(t *testing.T) {
	options := profile(t, "baremetal")
	options.Quota = map[string]int{"cores": 5}
	w := newWorld(t, options)
	w.create(mixedMetal, "--dry-run").is(t, 0, "if the quota of vCPUs counts bare metal", "needs 10 and 5 are left")
	w.create(minimal, "--dry-run").is(t, 3, "vCPUs")
}

func TestBareMetalThatFailsToBuildSaysWhatItNeeds(t *testing.T) {
	w := newWorld(t, profile(t, "baremetal"))
	w.create(bareMetal+"workers: []\nbootVolume: {size: 20}").is(t, 1, "No valid host", "Bare metal needs a free machine")
}

func TestLogsAskForNoConsoleOfBareMetal(t *testing.T) {
	w := newWorld(t, profile(t, "baremetal"))
	w.create(mixedMetal).is(t, 0)
	w.takeWrites()
	w.kcl("logs", "node-1", "--console").is(t, 1, "node-1 is bare metal", "Leave out --console")
	w.kcl("logs", "--all", "--console").is(t, 0, "node-1 is bare metal", "node-2 is bare metal")
	if asked := w.takeWrites(); len(asked) != 1 || !strings.Contains(asked[0], w.state().Node("node-0").ServerID) {
		t.Errorf("want one request, for the console of node-0, got %q", asked)
	}
}

func TestConsoleThatNovaLacksIsExplained(t *testing.T) {
	w := newWorld(t, profile(t, "baremetal"))
	w.create("name: demo\nimage: debian-12\nflavor: bm.medium\nworkers: []").is(t, 0)
	w.kcl("logs", "--all", "--console").is(t, 1, "Nova keeps no console log of this server")
}

// TestServerTypeOSAndEngineAreIndependent has a bare-metal control plane, and a worker of each type.
func TestServerTypeOSAndEngineAreIndependent(t *testing.T) {
	t.Parallel()
	const cloudInit, ignition = "#cloud-config\n", `"ignition"`
	formats := map[string]string{
		"ubuntu": cloudInit, "debian": cloudInit, "rocky": cloudInit,
		"almalinux": cloudInit, "centos-stream": cloudInit, "flatcar": ignition, "fedora-coreos": ignition,
	}
	downloads := map[string]string{spec.EngineKubernetes: "/kubelet", spec.EngineSwarm: "download.docker.com"}
	for _, osName := range distro.Names() {
		for engine, download := range downloads {
			t.Run(osName+" "+engine, func(t *testing.T) {
				options := profile(t, "baremetal")
				options.Images = map[string]string{"stock": osName}
				w := newWorld(t, options)
				file := "name: demo\nimage: stock\nflavor: bm.medium\nserverType: baremetal\nengine: " + engine +
					"\nworkers: [{name: metal, count: 1}, {name: virtual, count: 1, flavor: m1.medium, serverType: virtual}]"
				w.comesAndGoes(file, func() {
					w.hasBareMetal(true, true, false)
					w.counts(map[string]int{"server_group": 1})
					for node, request := range w.serverRequests() {
						if text := distrotest.Unpack(w.T, request.UserData); formats[osName] == "" || !strings.Contains(text, formats[osName]) || !strings.Contains(text, download) {
							t.Errorf("the user-data of %s lacks %q or %q", node, formats[osName], download)
						}
					}
				}, "may filter nothing on bare metal ("+spec.ControlPlanePool+", metal)")
			})
		}
	}
}

type serverRequest struct {
	Name        string
	UserData    []byte `json:"user_data"`
	ConfigDrive bool   `json:"config_drive"`
}

// serverRequests takes the requests that made the three servers, by name.
func (w *world) serverRequests() map[string]serverRequest {
	w.Helper()
	requests := map[string]serverRequest{}
	for _, write := range w.takeWrites() {
		if _, text, found := strings.Cut(write, "/servers "); found {
			var body struct{ Server serverRequest }
			w.check(json.Unmarshal([]byte(text), &body))
			requests[body.Server.Name] = body.Server
		}
	}
	if len(requests) != 3 {
		w.Fatalf("%d servers were requested", len(requests))
	}
	return requests
}

func TestVirtualServerOnARMGetsAConfigDriveToo(t *testing.T) {
	w := newImageWorld(t)
	w.offer("debian-arm", "debian", "aarch64")
	w.create(minimal+"workers: [{count: 2, image: debian-arm}]").is(t, 0)
	for name, request := range w.serverRequests() {
		if request.ConfigDrive == (name == "demo-node-0") {
			t.Errorf("for %s, config_drive is %v", name, request.ConfigDrive)
		}
	}
}
