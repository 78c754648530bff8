package distro

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_3/types"
	"github.com/coreos/ignition/v2/config/validate"
	"github.com/vincent-petithory/dataurl"

	"example.com/kcl/internal/bootstrap"
)

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key"

// ignition writes version 3.3, the newest that every supported image reads. Ignition runs before the OS has booted, so it only writes
// files and enables units.
func ignition(user string, boot Boot) ([]byte, error) {
	config := newIgnition()
	config.Passwd.Users = []types.PasswdUser{{Name: user, SSHAuthorizedKeys: []types.SSHAuthorizedKey{types.SSHAuthorizedKey(boot.AuthorizedKey)}}}
	files := slices.Concat([]bootstrap.File{
		bootstrap.Text("/etc/hostname", boot.Hostname+"\n"),
		bootstrap.Secret(hostKeyPath, boot.OneTimeKey.Private),
		bootstrap.Text(hostKeyPath+".pub", boot.OneTimeKey.Public+"\n"),
	}, boot.Config.Files)
	for _, u := range boot.Config.Units {
		unit := types.Unit{Name: u.Name}
		if u.Private {
			// Ignition gives every unit that it writes the mode 0644.
			files = append(files, u.File())
		} else if u.Content != "" {
			unit.Contents = &u.Content
		}
		if u.Enable {
			unit.Enabled = &u.Enable
		}
		config.Systemd.Units = append(config.Systemd.Units, unit)
	}
	for _, f := range files {
		config.Storage.Files = append(config.Storage.Files, types.File{
			// Without Overwrite, a file that the image has already would stop the boot.
			Node:          types.Node{Path: f.Path, Overwrite: new(true)},
			FileEmbedded1: types.FileEmbedded1{Mode: new(int(f.Mode)), Contents: types.Resource{Source: new("data:," + dataurl.EscapeString(f.Content))}},
		})
	}
	return encodeIgnition(config)
}

// wrapIgnition returns a config that is replaced by a gzipped one, since
// Ignition does not unpack OpenStack's user-data as a whole.
func wrapIgnition(gzipped []byte) ([]byte, error) {
	config := newIgnition()
	config.Ignition.Config.Replace = types.Resource{
		Compression: new("gzip"), Source: new("data:;base64," + base64.StdEncoding.EncodeToString(gzipped)),
	}
	return encodeIgnition(config)
}

func newIgnition() types.Config {
	return types.Config{Ignition: types.Ignition{Version: types.MaxVersion.String()}}
}

// encodeIgnition runs Ignition's own validator, because a config that Ignition refuses leaves a server that never answers.
func encodeIgnition(config types.Config) ([]byte, error) {
	var tree any
	data, err := json.Marshal(config)
	if err == nil {
		err = json.Unmarshal(data, &tree)
	}
	var text bytes.Buffer
	if err == nil {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(withoutEmpty(tree))
	}
	if err != nil {
		return nil, fmt.Errorf("encode the Ignition config: %w", err)
	}
	if report := validate.ValidateWithContext(config, text.Bytes()); report.IsFatal() {
		return nil, fmt.Errorf("Ignition would refuse the config: %s", strings.Join(strings.Fields(report.String()), " ")) //nolint:staticcheck // A name.
	}
	return text.Bytes(), nil
}

// withoutEmpty drops the {} that Ignition's types give for every unused part.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			withoutEmpty(item)
		}
	case map[string]any:
		for key, child := range value {
			if object, ok := withoutEmpty(child).(map[string]any); ok && len(object) == 0 {
				delete(value, key)
			}
		}
	}
	return value
}
