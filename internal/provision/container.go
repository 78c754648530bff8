package provision

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/objectstorage/v1/accounts"
	"github.com/gophercloud/gophercloud/v2/openstack/objectstorage/v1/containers"
	"github.com/gophercloud/gophercloud/v2/openstack/objectstorage/v1/objects"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
)

// signedUntil is the end of 2099. An upload URL is revoked by changing the key and not by expiry, so that an unattended cluster keeps uploading.
const signedUntil = 4102444799

// Container is a cluster's directory in a Swift container. kcl creates the container if it is missing, and never deletes anything from it.
type Container struct {
	session         *cloud.Session
	swift           *gophercloud.ServiceClient
	name, directory string
}

// NewContainer makes no request.
func NewContainer(session *cloud.Session, name string, owner resource.Owner) (*Container, error) {
	swift, err := session.ObjectStorage()
	if err == nil && swift == nil {
		err = failure.Refuse("Remove backup.objectStorage, and keep copies with `kcl backup`.", "the cloud has no object storage in this region")
	}
	return &Container{session: session, swift: swift, name: name, directory: owner.UniqueName() + "/"}, err
}

// Upload lets its holder write objects in the cluster's directory, but not read, list or delete them.
type Upload struct {
	Prefix url.URL
	Query  string
}

// Writable checks that the container exists and has a signing key, and returns an Upload that Swift has accepted.
func (c *Container) Writable(ctx context.Context) (Upload, engine.Verdict, error) {
	found, err := containers.Get(ctx, c.swift, c.name, containers.GetOpts{Newest: true}).Extract()
	switch {
	case cloud.Status(err) == http.StatusNotFound:
		return Upload{}, engine.Change("create container "+c.name, func(ctx context.Context) error {
			return cloud.Explain(containers.Create(ctx, c.swift, c.name, nil).Err)
		}), nil
	case err != nil:
		return Upload{}, engine.Verdict{}, fmt.Errorf("look at container %s: %w", c.name, cloud.Explain(err))
	case found.TempURLKey == "":
		return Upload{}, engine.Change("give container "+c.name+" a key for temporary URLs", func(ctx context.Context) error {
			return cloud.Explain(containers.Update(ctx, c.swift, c.name, containers.UpdateOpts{TempURLKey: rand.Text()}).Err)
		}), nil
	}
	upload, err := c.sign(ctx, found.TempURLKey)
	if errors.Is(err, errNotHonoured) {
		upload, err = c.signAsAccount(ctx)
	}
	return upload, engine.Done(c.name + "/" + c.directory), err
}

var errNotHonoured = errors.New("Swift does not accept a temporary URL") //nolint:staticcheck // Swift is a name.

// signAsAccount is for Ceph, which accepts only the account's key. The whole project shares that key, so kcl does not set it.
func (c *Container) signAsAccount(ctx context.Context) (Upload, error) {
	account, err := accounts.Get(ctx, c.swift, nil).Extract()
	if err != nil {
		return Upload{}, cloud.Explain(err)
	}
	upload, err := c.sign(ctx, account.TempURLKey)
	if errors.Is(err, errNotHonoured) {
		err = failure.Refuse("If it is Ceph's, run `openstack object store account set --property Temp-URL-Key=SECRET`. "+
			"If it has no temporary URLs at all, remove backup.objectStorage.", "%v for container %s", err, c.name)
	}
	return upload, err
}

// sign creates a temporary URL for PUT and tests it with HEAD, which the same signature also allows.
func (c *Container) sign(ctx context.Context, key string) (Upload, error) {
	prefix, err := url.Parse(c.swift.ServiceURL(c.name, c.directory))
	if err != nil {
		return Upload{}, err
	}
	// The signature covers the path from the API version onward.
	_, path, _ := strings.Cut(prefix.Path, "/v1/")
	mac := hmac.New(sha256.New, []byte(key))
	fmt.Fprintf(mac, "PUT\n%d\nprefix:/v1/%s", signedUntil, path)
	upload := Upload{Prefix: *prefix, Query: fmt.Sprintf("temp_url_sig=%x&temp_url_expires=%d&temp_url_prefix=%s", mac.Sum(nil), signedUntil, c.directory)}
	switch status, err := c.session.HeadSigned(ctx, prefix.String()+"probe?"+upload.Query); {
	case err != nil:
		return Upload{}, err
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return Upload{}, errNotHonoured
	}
	return upload, nil
}

// Object is an object in the cluster's directory.
type Object struct {
	Name     string
	Bytes    int64
	Modified time.Time
}

// Objects lists the cluster's directory. The list is empty if the container does not exist.
func (c *Container) Objects(ctx context.Context) (all []Object, err error) {
	found, err := resource.ListAll(ctx, objects.List(c.swift, c.name, objects.ListOpts{Prefix: c.directory}), objects.ExtractInfo)
	if cloud.Status(err) == http.StatusNotFound {
		return nil, nil
	}
	for _, o := range found {
		all = append(all, Object{Name: strings.TrimPrefix(o.Name, c.directory), Bytes: o.Bytes, Modified: o.LastModified})
	}
	return all, err
}

// Download passes an object's content to use, as a stream.
func (c *Container) Download(ctx context.Context, name string, use func(io.Reader) error) error {
	reply := objects.Download(cloud.Streaming(ctx), c.swift, c.name, c.directory+name, objects.DownloadOpts{Newest: true})
	if reply.Err != nil {
		return fmt.Errorf("download %s from container %s: %w", c.directory+name, c.name, cloud.Explain(reply.Err))
	}
	defer reply.Body.Close()
	return use(reply.Body)
}
