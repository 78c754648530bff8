package distro

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

type cloudConfig struct {
	Hostname string `yaml:"hostname"`
	FQDN     string `yaml:"fqdn"`
	// User renames the image's default user, which keeps its sudo rule and gets the AuthorizedKeys.
	User cloudUser `yaml:"user"`
	// ManageHosts is off: it would rewrite the hosts file at every boot.
	ManageHosts    bool              `yaml:"manage_etc_hosts"`
	PasswordLogin  bool              `yaml:"ssh_pwauth"`
	AuthorizedKeys []string          `yaml:"ssh_authorized_keys"`
	HostKeys       map[string]string `yaml:"ssh_keys"`
	Files          []cloudFile       `yaml:"write_files"`
	Commands       [][]string        `yaml:"runcmd"`
}

type cloudUser struct {
	Name string `yaml:"name"`
}

type cloudFile struct {
	Path        yaml.Node `yaml:"path"`
	Permissions yaml.Node `yaml:"permissions"`
	Encoding    string    `yaml:"encoding,omitempty"`
	Content     yaml.Node `yaml:"content"`
}

// cloudInit writes files and starts units, and does no other work: cloud-init
// joins its commands into one script, where one could end or hide another.
func cloudInit(user string, boot Boot) ([]byte, error) {
	config := cloudConfig{
		Hostname:       boot.Hostname,
		FQDN:           boot.Hostname,
		User:           cloudUser{user},
		AuthorizedKeys: []string{boot.AuthorizedKey},
		HostKeys:       map[string]string{"ed25519_private": boot.OneTimeKey.Private, "ed25519_public": boot.OneTimeKey.Public},
		Commands:       [][]string{{"systemctl", "daemon-reload"}},
	}
	if units := boot.Config.Enabled(); len(units) > 0 {
		config.Commands = append(config.Commands, append([]string{"systemctl", "enable", "--now", "--no-block"}, units...))
	}
	for _, f := range boot.Config.AllFiles() {
		file := cloudFile{
			Path:        scalar(f.Path, yaml.DoubleQuotedStyle),
			Permissions: scalar(fmt.Sprintf("%04o", uint32(f.Mode)), yaml.DoubleQuotedStyle),
			Content:     scalar(f.Content, yaml.LiteralStyle),
		}
		if f.Content == "" {
			file.Content.Style = yaml.DoubleQuotedStyle
		} else if !isPlain(f.Content) {
			file.Encoding = "b64"
			file.Content = scalar(base64.StdEncoding.EncodeToString([]byte(f.Content)), yaml.DoubleQuotedStyle)
		}
		config.Files = append(config.Files, file)
	}

	text := bytes.NewBufferString("#cloud-config\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(config), encoder.Close()); err != nil {
		return nil, fmt.Errorf("encode cloud-config: %w", err)
	}
	return text.Bytes(), nil
}

// isPlain reports whether text is whole lines of printable ASCII that start with a visible character.
// Only such text is left readable, because YAML parsers disagree on other characters.
func isPlain(text string) bool {
	return strings.HasSuffix(text, "\n") && text[0] > ' ' &&
		!strings.ContainsFunc(text, func(r rune) bool { return (r < ' ' || r > '~') && r != '\t' && r != '\n' })
}

func scalar(text string, style yaml.Style) yaml.Node {
	return yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: style, Value: text}
}
