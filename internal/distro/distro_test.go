package distro

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"flag"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

func TestMain(m *testing.M) {
	// A fixed seed, which -rapid.seed overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func boot(files ...bootstrap.File) Boot { return Boot{Config: bootstrap.Config{Files: files}} }

func TestUnknownSystemIsAnError(t *testing.T) {
	if _, err := Lookup(spec.OSDebian); err != nil {
		t.Error(err)
	}
	for _, name := range []string{"", "plan9", Detect("ubuntu", "debian-like"), Detect("", "golden-image")} {
		if _, err := Lookup(name); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestOtherSystemsAreRecognisedByName(t *testing.T) {
	if got := Detect("", "Ubuntu 24.04"); got != "ubuntu" {
		t.Errorf("got %q", got)
	}
}

func TestFilesArriveByteForByte(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\n", "\t", " ", "---", "a", "# ", "{{ x }}", ": ", "\r"}))
	rapid.Check(t, func(t *rapid.T) {
		want := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		text, err := table()[0].Render(boot(bootstrap.Text("/f", want)))
		if err != nil {
			t.Fatal(err)
		}
		var parsed struct {
			Files []struct{ Encoding, Content string } `yaml:"write_files"`
		}
		if err := yaml.Unmarshal(text, &parsed); err != nil {
			t.Fatal(err)
		}
		got := []byte(parsed.Files[0].Content)
		if parsed.Files[0].Encoding == "b64" {
			got, _ = base64.StdEncoding.DecodeString(string(got))
		}
		if string(got) != want {
			t.Fatalf("got %q", got)
		}
	})
}

func TestSecretFilesStayOutOfUserData(t *testing.T) {
	text, err := table()[0].UserData(boot(bootstrap.Secret("/etc/hidden", "hunter2\n"), bootstrap.Text("/etc/open", "hello\n")))
	if err != nil || bytes.Contains(text, []byte("hidden")) || bytes.Contains(text, []byte("hunter2")) || !bytes.Contains(text, []byte("hello")) {
		t.Errorf("error %v in:\n%s", err, text)
	}
}

func TestLargeUserDataIsCompressedOrRefused(t *testing.T) {
	packed, err := table()[0].UserData(boot(bootstrap.Text("/f", strings.Repeat("line\n", MaxUserData))))
	if err != nil || !bytes.HasPrefix(packed, []byte{0x1f, 0x8b}) {
		t.Errorf("not gzipped: %v", err)
	}
	noise := make([]byte, MaxUserData)
	rand.Read(noise)
	if _, err := table()[0].UserData(boot(bootstrap.Text("/f", string(noise)))); err == nil {
		t.Error("user-data over Nova's limit was accepted")
	}
}
