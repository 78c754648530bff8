package distro

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/bootstrap"
)

// entryOverhead is a generous estimate of the bytes that a file takes in cloud-config, besides its path and content.
const entryOverhead = 100

// cloudConfig holds the keys that come before the files and the commands.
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
}

type cloudUser struct {
	Name string `yaml:"name"`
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
	}
	commands := [][]string{{"systemctl", "daemon-reload"}}
	if units := boot.Config.Enabled(); len(units) > 0 {
		commands = append(commands, append([]string{"systemctl", "enable", "--now", "--no-block"}, units...))
	}
	files, size := boot.Config.AllFiles(), 0
	for _, f := range files {
		size += len(f.Path) + len(f.Content) + entryOverhead
	}
	text := bytes.NewBuffer(make([]byte, 0, size))
	text.WriteString("#cloud-config\n")
	err := errors.Join(writeYAML(text, config), writeFiles(text, files), writeYAML(text, map[string]any{"runcmd": commands}))
	if err != nil {
		return nil, fmt.Errorf("encode cloud-config: %w", err)
	}
	return text.Bytes(), nil
}

func writeYAML(text *bytes.Buffer, value any) error {
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(value), encoder.Close())
}

// writeFiles does without the YAML encoder, which would take most of the CPU time of a large create.
// Each escape sequence that Go writes for valid UTF-8 has the same meaning in YAML.
func writeFiles(text *bytes.Buffer, files []bootstrap.File) error {
	if len(files) == 0 {
		text.WriteString("write_files: []\n")
		return nil
	}
	text.WriteString("write_files:\n")
	for _, f := range files {
		if !utf8.ValidString(f.Path) {
			return fmt.Errorf("the path %q is not valid UTF-8", f.Path)
		}
		fmt.Fprintf(text, "  - path: %q\n    permissions: \"%04o\"\n", f.Path, uint32(f.Mode))
		switch {
		case f.Content != "" && !isPlain(f.Content):
			fmt.Fprintf(text, "    encoding: b64\n    content: \"%s\"\n", base64.StdEncoding.EncodeToString([]byte(f.Content)))
		case f.Content == "" || strings.Contains(f.Content, " \n"):
			fmt.Fprintf(text, "    content: %q\n", f.Content)
		default:
			writeBlock(text, f.Content)
		}
	}
	return nil
}

// isPlain reports whether text is whole lines of printable ASCII, and starts with no white space.
// Only such text is left readable, because YAML parsers disagree on other characters.
func isPlain(text string) bool {
	return strings.HasSuffix(text, "\n") && text[0] > ' ' &&
		!strings.ContainsFunc(text, func(r rune) bool { return r > '~' || r < ' ' && r != '\t' && r != '\n' })
}

// writeBlock writes plain content as a literal block.
func writeBlock(text *bytes.Buffer, content string) {
	text.WriteString("    content: |")
	if strings.HasSuffix(content, "\n\n") {
		text.WriteByte('+')
	}
	text.WriteByte('\n')
	for line := range strings.Lines(content) {
		if line != "\n" {
			text.WriteString("      ")
		}
		text.WriteString(line)
	}
}
