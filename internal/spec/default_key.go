package spec

import (
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/yamlfile"
)

// SSHKeySetting is a document that sets access.sshKeys to one key. The source names the file that the key came from.
func SSHKeySetting(source, key string) Document {
	doc := Setting(source, "access.sshKeys", key)
	list := yamlfile.Get(doc.Root, "access", "sshKeys")
	*list = yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{new(*list)}}
	return doc
}

// SetsSSHKeys reports whether the document has access.sshKeys, even as an empty list.
func (d Document) SetsSSHKeys() bool { return yamlfile.Get(d.Root, "access", "sshKeys") != nil }

// DescribeSSHKey returns the fingerprint and the comment of a line of authorized_keys.
func DescribeSSHKey(line string) string {
	if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
		line = strings.TrimSpace(ssh.FingerprintSHA256(key) + " " + comment)
	}
	return oneLine(line)
}
