package distro

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_3"
	"github.com/vincent-petithory/dataurl"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"example.com/kcl/internal/bootstrap"
)

func TestMain(m *testing.M) {
	// A fixed seed, which -rapid.seed overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func boot(files ...bootstrap.File) Boot { return Boot{Config: bootstrap.Config{Files: files}} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheTableHoldsTheClusterFilesOSesAndNoOther(t *testing.T) {
	var names []string
	for _, os := range All() {
		names = append(names, os.Name)
	}
	if want := []string{"ubuntu", "debian", "rocky", "almalinux", "centos-stream", "flatcar", "fedora-coreos"}; !slices.Equal(names, want) || !slices.Equal(Names(), want) {
		t.Errorf("the table holds %v", names)
	}
	for _, name := range []string{"", "plan9", "fedora"} {
		if _, err := Lookup(name); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestOSComesFromThePropertyOrTheName(t *testing.T) {
	for _, c := range []struct{ property, name, want string }{
		{"", "Ubuntu 24.04", "ubuntu"},
		{"", "noble-server-cloudimg-arm64", "ubuntu"},
		{"", "debian-13-genericcloud-amd64", "debian"},
		{"", "Rocky-9-GenericCloud-Base", "rocky"},
		{"", "flatcar_production_openstack_image", "flatcar"},
		{"", "fedora-coreos-44.20260707.3.1-openstack", "fedora-coreos"},
		{"", "Fedora CoreOS (stable)", "fedora-coreos"},
		{"", "my_fcos44", "fedora-coreos"},
		{"", "Fedora-Cloud-Base-44", "fedora"},
		{"", "golden-image", ""},
		{"", "debian-to-ubuntu", ""},
		{"", "ignoble", ""},
		{" Ubuntu", "debian-like", "ubuntu"},
		{"rockylinux", "base", "rocky"},
		{"centos", "Rocky Linux 9", "rocky"},
		{"centos", "stream-9", "centos-stream"},
		{"", "CentOS-Stream-GenericCloud-10-latest.x86_64", "centos-stream"},
		{"centos", "AlmaLinux-9-GenericCloud", "almalinux"},
		{"alma", "base", "almalinux"},
		{"", "palma", ""},
		{"fedora", "Fedora CoreOS 44", "fedora-coreos"},
		{"fedora-coreos", "base", "fedora-coreos"},
		{"coreos", "Flatcar stable", "flatcar"},
		{"coreos", "base", ""},
		{"freebsd", "debian", "freebsd"},
	} {
		if got := Detect(c.property, c.name); got != c.want {
			t.Errorf("property %q and name %q: got %q, want %q", c.property, c.name, got, c.want)
		}
	}
}

func TestReleaseComesFromThePropertyOrTheName(t *testing.T) {
	for _, c := range []struct {
		property, name, version string
		old, newer              bool
	}{
		{"", "Ubuntu 20.04 LTS", "20.04", true, false},
		{"", "focal-server-cloudimg-amd64", "20.04", true, false},
		{"", "ubuntu-22.04", "22.04", false, false},
		{"", "ubuntu-26.04-minimal", "26.04", false, false},
		{"", "ubuntu-28.04", "28.04", false, true},
		{"", "ubuntu-1.28", "1.28", false, false},
		{"", "ubuntu-k8s-20", "", false, false},
		{"", "debian-2024-01-08", "", false, false},
		{"", "debian_11_generic", "11", true, false},
		{"Bullseye", "debian", "11", true, false},
		{"12", "debian-11-upgraded", "12", false, false},
		{"", "Rocky Linux 8.10", "8.10", true, false},
		{"", "AlmaLinux-10-GenericCloud", "10", false, false},
		{"", "CentOS-7-x86_64-GenericCloud", "7", true, false},
		{"", "CentOS-Stream-GenericCloud-9-latest", "9", false, false},
		{"4230.2.1", "flatcar", "4230.2.1", false, false},
	} {
		os := must(Lookup(Detect("", c.name)))
		if got := os.Version(c.property, c.name); got != c.version || os.Releases.IsTooOld(got) != c.old || os.Releases.IsNewer(got) != c.newer {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestReadOnlyPaths(t *testing.T) {
	for path, want := range map[string][]string{
		"/etc/motd": nil, "/opt/bin/x": nil, "/var/lib/x": nil,
		"/usr/bin/x":       {"flatcar", "fedora-coreos"},
		"/lib/x":           {"flatcar", "fedora-coreos"},
		"/usr/local/bin/x": {"flatcar"},
		"/usrdata/x":       {"fedora-coreos"},
	} {
		for _, os := range All() {
			if got := os.ReadOnly(path); got != slices.Contains(want, os.Name) {
				t.Errorf("%s on %s: read-only is %t", path, os.Name, got)
			}
		}
	}
}

func gunzip(packed []byte) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
}

// written reads user-data as its OS would, and returns the files by path.
func written(os OS, userData []byte) map[string]string {
	files := map[string]string{}
	if os.Ignition {
		config, _, err := v3_3.Parse(userData)
		if replace := must(config, err).Ignition.Config.Replace; replace.Source != nil && *replace.Compression == "gzip" {
			return written(os, gunzip(must(dataurl.DecodeString(*replace.Source)).Data))
		}
		for _, f := range config.Storage.Files {
			files[f.Path] = string(must(dataurl.DecodeString(*f.Contents.Source)).Data)
		}
		return files
	}
	if bytes.HasPrefix(userData, []byte{0x1f, 0x8b}) {
		userData = gunzip(userData)
	}
	var config struct {
		Files []struct{ Path, Encoding, Content string } `yaml:"write_files"`
	}
	for _, f := range must(&config, yaml.Unmarshal(userData, &config)).Files {
		if files[f.Path] = f.Content; f.Encoding == "b64" {
			files[f.Path] = string(must(base64.StdEncoding.DecodeString(f.Content)))
		}
	}
	return files
}

func inBothFormats(t *testing.T, test func(*testing.T, OS)) {
	for _, name := range []string{Debian, Flatcar} {
		t.Run(name, func(t *testing.T) { test(t, must(Lookup(name))) })
	}
}

func TestFilesArriveByteForByte(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\n", "\t", " ", "---", "a", "# ", "{{ x }}", ": ", "\r", "%41", "+", "?", "\xff", "\x00"}))
	inBothFormats(t, func(t *testing.T, os OS) {
		rapid.Check(t, func(t *rapid.T) {
			want := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
			if got, found := written(os, must(os.Render(boot(bootstrap.Text("/etc/f", want)))))["/etc/f"]; !found || got != want {
				t.Fatalf("got %q", got)
			}
		})
	})
}

func TestReadableTextAndAnyPathSurviveCloudConfig(t *testing.T) {
	os := must(Lookup(Debian))
	pieces := rapid.SampledFrom([]string{"\n", "\t", " ", "---", "...", "a", "#", ": ", `"`, `\`, "|", "- "})
	rapid.Check(t, func(t *rapid.T) {
		path, content := "/etc/f"+rapid.String().Draw(t, "name"), strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")+"\n"
		if got := written(os, must(cloudInit(os.User, boot(bootstrap.Text(path, content))))); len(got) != 1 || got[path] != content {
			t.Fatalf("got %q", got)
		}
	})
}

func TestSecretFilesStayOutOfUserData(t *testing.T) {
	inBothFormats(t, func(t *testing.T, os OS) {
		text, err := os.UserData(boot(bootstrap.Secret("/etc/hidden", "hunter2\n"), bootstrap.Text("/etc/open", "hello\n")))
		if err != nil || bytes.Contains(text, []byte("hidden")) || bytes.Contains(text, []byte("hunter2")) || !bytes.Contains(text, []byte("hello")) {
			t.Errorf("error %v in:\n%s", err, text)
		}
	})
}

func TestLargeUserDataIsCompressedOrRefused(t *testing.T) {
	inBothFormats(t, func(t *testing.T, os OS) {
		long := strings.Repeat("line\n", MaxUserData)
		packed := must(os.UserData(boot(bootstrap.Text("/etc/f", long))))
		if len(packed) > MaxUserData || written(os, packed)["/etc/f"] != long {
			t.Errorf("the file did not survive in %d bytes", len(packed))
		}
		noise := make([]byte, MaxUserData)
		rand.Read(noise)
		if _, err := os.UserData(boot(bootstrap.Text("/etc/f", string(noise)))); !errors.Is(err, ErrTooLarge) {
			t.Errorf("user-data over Nova's limit gave %v", err)
		}
	})
}

func TestACompressorKeepsNothingOfAnEarlierServer(t *testing.T) {
	inBothFormats(t, func(t *testing.T, os OS) {
		var compressor Compressor
		for _, line := range []string{"first\n", "second\n"} {
			long := boot(bootstrap.Text("/etc/f", strings.Repeat(line, MaxUserData)))
			if !bytes.Equal(must(compressor.UserData(os, long)), must(os.UserData(long))) {
				t.Errorf("the user-data with %q differs from that of a new compressor", line)
			}
		}
	})
}

func TestWhatIgnitionWouldRefuseIsRefused(t *testing.T) {
	_, err := must(Lookup(Flatcar)).Render(boot(bootstrap.Text("/etc/hostname", "other")))
	if err == nil || !strings.Contains(err.Error(), "duplicate entry") {
		t.Errorf("got %v", err)
	}
}
