//go:build linux && e2e

package golden

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_3"
	"github.com/vincent-petithory/dataurl"
	"go.yaml.in/yaml/v3"
)

const unitDir = "/etc/systemd/system/"

// disk holds the files that some user-data would write.
type disk struct {
	dir   string
	files map[string]string
}

func write(path, text string, mode fs.FileMode) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o755))
	must(0, os.WriteFile(path, []byte(text), mode))
}

func (d disk) add(path, text string, mode fs.FileMode) {
	d.files[path] = text
	write(filepath.Join(d.dir, path), text, mode)
}

func unpack(t *testing.T, path string) disk {
	d, userData := disk{dir: t.TempDir(), files: map[string]string{}}, must(os.ReadFile(path))
	if strings.HasSuffix(path, ".ign") {
		d.addIgnition(userData)
	} else {
		d.addCloudConfig(userData)
	}
	if len(d.units()) == 0 {
		t.Fatalf("%s holds no unit", path)
	}
	return d
}

func (d disk) addIgnition(userData []byte) {
	config, _, err := v3_3.Parse(userData)
	for _, f := range must(config, err).Storage.Files {
		d.add(f.Path, string(must(dataurl.DecodeString(*f.Contents.Source)).Data), fs.FileMode(*f.Mode))
	}
	for _, u := range config.Systemd.Units {
		if u.Contents != nil {
			d.add(unitDir+u.Name, *u.Contents, 0o644)
		}
	}
}

func (d disk) addCloudConfig(userData []byte) {
	var config struct {
		Files []struct{ Path, Permissions, Encoding, Content string } `yaml:"write_files"`
	}
	for _, f := range must(&config, yaml.Unmarshal(userData, &config)).Files {
		if f.Encoding == "b64" {
			f.Content = string(must(base64.StdEncoding.DecodeString(f.Content)))
		}
		d.add(f.Path, f.Content, fs.FileMode(must(strconv.ParseUint(f.Permissions, 8, 32))))
	}
}

// addDownloads puts an empty binary wherever the node would download one, so
// that only a unit's mention of any other is a fault.
func (d disk) addDownloads() {
	for path, text := range d.files {
		if !strings.HasPrefix(path, "/etc/kcl/components/") {
			continue
		}
		value := func(name string) string { return regexp.MustCompile(name + `="(.*)"`).FindStringSubmatch(text)[1] }
		for binary := range strings.FieldsSeq(value("KCL_PROGRAMS")) {
			write(filepath.Join(d.dir, value("KCL_DEST"), binary), "", 0o755)
		}
	}
}

func (d disk) units() (paths []string) {
	for path := range d.files {
		if dir, _ := filepath.Split(path); dir == unitDir {
			paths = append(paths, path)
		}
	}
	return paths
}
