package glance

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/provision/resource"
)

// List returns the images that match the options.
func List(ctx context.Context, client *gophercloud.ServiceClient, opts images.ListOpts) ([]images.Image, error) {
	pager := images.List(client, opts).WithPageCreator(func(result pagination.PageResult) pagination.Page {
		return page{pagination.LinkedPageBase{PageResult: result, LinkPath: []string{"next"}}}
	})
	return resource.ListAll(ctx, pager, func(p pagination.Page) ([]images.Image, error) { return p.(page).images() })
}

// page replaces gophercloud's, which decodes its images to see whether it is empty.
type page struct{ pagination.LinkedPageBase }

func (p page) images() (all []images.Image, err error) {
	var body struct{ Images []record }
	err = p.ExtractInto(&body)
	for _, image := range body.Images {
		all = append(all, image.Image)
	}
	return all, err
}

func (p page) IsEmpty() (bool, error) {
	all, err := p.images()
	return len(all) == 0, err
}

// NextPageURL takes only the query of Glance's link, which is a path that lacks any prefix of the endpoint.
func (p page) NextPageURL() (string, error) {
	link, err := p.LinkedPageBase.NextPageURL()
	if link == "" {
		return "", err
	}
	next := p.URL
	_, next.RawQuery, _ = strings.Cut(link, "?")
	return next.String(), nil
}

// Get returns the image with that ID.
func Get(ctx context.Context, client *gophercloud.ServiceClient, id string) (*images.Image, error) {
	var image record
	err := images.Get(ctx, client, id).ExtractInto(&image)
	return &image.Image, err
}

// FindUnlisted looks for an image that the default listing leaves out: a community image, or by its ID also a hidden one.
func FindUnlisted(ctx context.Context, client *gophercloud.ServiceClient, nameOrID string) ([]images.Image, error) {
	if uuid.Validate(nameOrID) != nil {
		found, err := List(ctx, client, images.ListOpts{Name: nameOrID, Visibility: images.ImageVisibilityCommunity})
		// A Glance from before community images refuses that filter.
		if resource.IsWithheld(err) || cloud.Status(err) == http.StatusBadRequest {
			return nil, nil
		}
		return found, err
	}
	image, err := Get(ctx, client, nameOrID)
	if cloud.Status(err) == http.StatusNotFound {
		return nil, nil
	}
	return []images.Image{*image}, cloud.Explain(err)
}

// record decodes an image whatever its properties are called. Anyone who shares an image can give it a property named
// "metadata" or "properties", for which gophercloud expects an object, and fails the whole list.
type record struct{ images.Image }

func (r *record) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	maps.DeleteFunc(fields, func(key string, _ json.RawMessage) bool {
		return strings.EqualFold(key, "metadata") || strings.EqualFold(key, "properties")
	})
	data, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, &r.Image)
}
