// Package mirror saves what a cluster downloads in a directory, verified, and puts
// that directory's images in a registry.
package mirror

import (
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// List is everything that a cluster's nodes download.
type List struct {
	Architectures []string  `json:"architectures"`
	Files         []File    `json:"files"`
	Images        []Image   `json:"images"`
	Packages      []Package `json:"packages"`
}

// File is a release, or the checksum file of one.
type File struct {
	// Component is its key under `components`.
	Component string `json:"component"`
	// URL is the publisher's. It is empty for a file that only the mirror has.
	URL string `json:"url,omitempty"`
	// Path is its place under mirrors.files. It is empty if nodes go to URL itself.
	Path string `json:"path,omitempty"`
	// SHA256 is the hash that the cluster file pins. Without it, Checksums is the path of the
	// checksum file, which lists the release as Name.
	SHA256      string `json:"sha256,omitempty"`
	Checksums   string `json:"checksums,omitempty"`
	Name        string `json:"-"`
	IsChecksums bool   `json:"isChecksums,omitempty"`
}

// Image is a container image.
type Image struct {
	// Name is what nodes ask for, and Source what the publisher calls it.
	Name   string `json:"name"`
	Source string `json:"source"`
	// Path is its repository and tag in mirrors.registry.
	Path string `json:"path"`
}

// Package is one that a node installs unless its image has it, with its dependencies.
type Package struct {
	OS   string `json:"os"`
	Name string `json:"name"`
	// Mirror is mirrors.packages for that OS, if it is set.
	Mirror string `json:"mirror,omitempty"`
}

// NewImage fully qualifies both references, as container runtimes do.
func NewImage(asked, published string) (Image, error) {
	host, path, err := splitReference(asked)
	if err != nil {
		return Image{}, err
	}
	sourceHost, sourcePath, err := splitReference(published)
	return Image{Name: host + "/" + path, Source: sourceHost + "/" + sourcePath, Path: path}, err
}

// splitReference drops a tag that comes with a digest, because only the digest is then requested.
func splitReference(text string) (host, path string, err error) {
	reference, err := name.ParseReference(text)
	if err != nil {
		return "", "", err
	}
	separator := ":"
	if _, pinned := reference.(name.Digest); pinned {
		separator = "@"
	}
	if host = reference.Context().RegistryStr(); host == name.DefaultRegistry {
		host = "docker.io"
	}
	return host, reference.Context().RepositoryStr() + separator + reference.Identifier(), nil
}

func (i Image) pinned() bool { return strings.Contains(i.Name, "@") }
