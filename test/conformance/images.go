package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
	"example.com/kcl/internal/sandbox/content/oci"
)

const (
	// imagesRevision is raised when this file changes what is written.
	imagesRevision = "2"

	testImages  = "registry.k8s.io/e2e-test-images/"
	archiveName = "images.tar"
)

// imageList holds the references that the suite may ask for.
type imageList []string

func (l imageList) tags(repository string) (tags []string) {
	for _, reference := range l {
		if tag, found := strings.CutPrefix(reference, repository+":"); found {
			tags = append(tags, tag)
		}
	}
	return tags
}

// imageSources are the cached parts that the images are made of.
type imageSources struct {
	suite, sampleAPIServer, busybox, shell, agnhost, dnsTools, nginx *cache.Part
}

// imagesPart holds an OCI archive with the images that the conformance and
// NetworkPolicy tests run, but for pause, which the sandbox serves already.
func imagesPart(suite *cache.Part, listed imageList) (*cache.Part, error) {
	sampleTags := listed.tags(testImages + "sample-apiserver")
	if len(sampleTags) != 1 {
		return nil, fmt.Errorf("the suite lists %d tags of sample-apiserver, not one; update test/conformance/images.go", len(sampleTags))
	}
	s := imageSources{
		suite:           suite,
		sampleAPIServer: sampleAPIServerPart(sampleTags[0]),
		busybox:         debian.Packages(),
		// The shell of Debian's BusyBox drops variables with names such as data-1, which tests look for.
		shell: debian.WithDependencies("bash", "bash"),
		// Debian's BusyBox crashes on `wget -T`, which tests run in agnhost, so that image has GNU's wget.
		agnhost: debian.WithDependencies("agnhost",
			"bind9-dnsutils", "curl", "netcat-openbsd", "iproute2", "iperf", "bash", "util-linux", "socat", "wget", "libc-bin", "netbase"),
		dnsTools: debian.WithDependencies("glibc-dns-testing", "bind9-dnsutils", "bash", "libc-bin", "netbase"),
		nginx:    debian.WithDependencies("nginx", "nginx"),
	}
	return &cache.Part{
		Name:   "conformance-images",
		Title:  "the suite's container images",
		Recipe: append([]string{imagesRevision}, listed...),
		Needs:  []*cache.Part{s.suite, s.sampleAPIServer, s.busybox, s.shell, s.agnhost, s.dnsTools, s.nginx},
		Build: func(ctx context.Context, job *cache.Job) error {
			images, err := s.images(ctx, job)
			if err != nil {
				return err
			}
			if images, err = tagged(images, listed); err != nil {
				return err
			}
			if err := oci.Write(job.Scratch, images...); err != nil {
				return err
			}
			return writeArchive(filepath.Join(job.Out, archiveName), job.Scratch)
		},
	}, nil
}

// images follows the Dockerfiles in Kubernetes' test/images, with BusyBox and Debian's packages
// in place of Alpine. Each image is named by its repository alone.
func (s imageSources) images(ctx context.Context, job *cache.Job) ([]oci.Image, error) {
	busybox, busyboxErr := content.BusyboxLayer(ctx, job, s.busybox)
	shell, shellErr := content.DebianLayer(job.Dir(s.shell))
	agnhostTools, agnhostErr := content.DebianLayer(job.Dir(s.agnhost))
	dnsTools, dnsErr := content.DebianLayer(job.Dir(s.dnsTools))
	nginx, nginxErr := content.DebianLayer(job.Dir(s.nginx))
	if err := errors.Join(busyboxErr, shellErr, agnhostErr, dnsErr, nginxErr); err != nil {
		return nil, err
	}
	file := func(name string) oci.Entry { return oci.Binary(filepath.Join(job.Dir(s.suite), name)) }
	// The shell of Debian's static BusyBox would prefer its own applets to the binaries on PATH.
	bash := oci.Layer{"bin/sh": oci.Symlink("bash")}

	agnhostFiles := oci.Layer{
		"agnhost":             file("agnhost"),
		"agnhost-2":           oci.Symlink("agnhost"),
		"localhost.crt":       file("images/agnhost/porter/localhost.crt"),
		"localhost.key":       file("images/agnhost/porter/localhost.key"),
		"uploads":             oci.Directory(0o755),
		"usr/bin/nc":          oci.Symlink("/bin/nc.openbsd"),
		"usr/local/bin/iperf": oci.Symlink("/usr/bin/iperf"),
		"etc/passwd":          oci.Text("root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\nuser-defined-in-image:x:1000:1000::/:/bin/sh\n"),
		"etc/group":           oci.Text("root:x:0:\nnogroup:x:65534:\nuser-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n"),
	}
	maps.Copy(agnhostFiles, bash)
	agnhost := []oci.Layer{busybox, agnhostTools, agnhostFiles}
	webServer := func(name string) oci.Image {
		html := oci.Layer{name + ".jpg": file("images/" + name + "/html/" + name + ".jpg"), "data.json": file("images/" + name + "/html/data.json")}
		return oci.Image{Name: testImages + name, Layers: append(slices.Clone(agnhost), html), Entrypoint: []string{"/agnhost"}, Cmd: []string{"test-webserver"}}
	}
	sampleAPIServer := oci.Layer{"sample-apiserver": oci.Binary(filepath.Join(job.Dir(s.sampleAPIServer), "sample-apiserver"))}
	return []oci.Image{
		{Name: testImages + "agnhost", Layers: agnhost, Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}},
		webServer("kitten"),
		webServer("nautilus"),
		{Name: testImages + "busybox", Layers: []oci.Layer{busybox, shell, bash}, Cmd: []string{"sh"}},
		{Name: testImages + "glibc-dns-testing", Layers: []oci.Layer{busybox, dnsTools, bash}, Cmd: []string{"bash"}},
		{Name: testImages + "nginx", Layers: []oci.Layer{busybox, nginx, nginxFiles()}, Cmd: []string{"nginx", "-g", "daemon off;"}},
		{Name: testImages + "nonewprivs", Layers: []oci.Layer{busybox, {"usr/local/bin/nnp": file("nonewprivs").WithSetID()}}, Cmd: []string{"nnp"}},
		{Name: testImages + "sample-apiserver", Layers: []oci.Layer{busybox, sampleAPIServer}, Entrypoint: []string{"/sample-apiserver"}},
		{Name: "registry.k8s.io/etcd", Layers: []oci.Layer{{"usr/local/bin/etcd": file("etcd")}}, Cmd: []string{"etcd"}},
	}, nil
}

// nginxFiles makes nginx serve a page on port 80, as its official image does.
func nginxFiles() oci.Layer {
	return oci.Layer{
		"etc/nginx/nginx.conf": oci.Text("user nobody nogroup;\nerror_log stderr;\nevents {}\n" +
			"http {\n  access_log /dev/stdout;\n  server {\n    listen 80;\n    root /usr/share/nginx/html;\n  }\n}\n"),
		"usr/share/nginx/html/index.html": oci.Text("<h1>Welcome to nginx!</h1>\n"),
		"var/lib/nginx":                   oci.Directory(0o755),
		"var/log/nginx":                   oci.Directory(0o755),
	}
}

// tagged returns a copy of each image for every tag that the suite lists.
func tagged(images []oci.Image, listed imageList) (all []oci.Image, err error) {
	for _, image := range images {
		tags := listed.tags(image.Name)
		if len(tags) == 0 {
			return nil, fmt.Errorf("the suite no longer lists %s; update test/conformance/images.go", image.Name)
		}
		for _, tag := range tags {
			// Tests that change a pod's image need each tag to have its own image ID.
			named := image
			named.Name += ":" + tag
			named.Layers = append(slices.Clone(image.Layers), oci.Layer{"etc/image-name": oci.Text(named.Name + "\n")})
			all = append(all, named)
		}
	}
	return all, nil
}

func writeArchive(path, dir string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(file)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close())
}
