package glance

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

// Glance's default limits.
const (
	longestName   = 255
	maxProperties = 128
)

type record struct {
	Image
	owner, visibility           string
	diskFormat, containerFormat string
	protected, hidden           bool
	tags                        []string
	created, updated            time.Time
	// data is nil until an upload is complete.
	data *blob
}

func (i *record) view() rest.Object {
	view := rest.Object{
		"id": i.ID, "name": rest.Nullable(i.Name), "status": i.Status, "visibility": i.visibility, "owner": i.owner,
		"disk_format": rest.Nullable(i.diskFormat), "container_format": rest.Nullable(i.containerFormat),
		"min_disk": i.MinDisk, "min_ram": i.MinRAM, "protected": i.protected, "os_hidden": i.hidden, "tags": append([]string{}, i.tags...),
		"size": nil, "virtual_size": nil, "checksum": nil, "os_hash_algo": nil, "os_hash_value": nil,
		"created_at": i.created.Format(time.RFC3339), "updated_at": i.updated.Format(time.RFC3339),
		"self": "/v2/images/" + i.ID, "file": "/v2/images/" + i.ID + "/file", "schema": "/v2/schemas/image",
	}
	if i.Status == Active {
		view["size"] = i.Size
	}
	if i.VirtualSize > 0 {
		view["virtual_size"] = i.VirtualSize
	}
	if i.data != nil {
		view["checksum"], view["os_hash_algo"], view["os_hash_value"] = i.data.md5, "sha512", i.data.sha512
	}
	if !i.Uploaded {
		// The sandbox's own images have no data to hash.
		delete(view, "os_hash_algo")
		delete(view, "os_hash_value")
	}
	for key, value := range i.Properties {
		view[key] = value
	}
	return view
}

func (s *Service) createImage(r *rest.Request) (rest.Reply, error) {
	var body map[string]json.RawMessage
	if err := json.Unmarshal(r.Payload, &body); err != nil || body == nil {
		return rest.Reply{}, rest.BadRequest("Malformed JSON in request body.")
	}
	image := &record{Image: Image{Status: Queued, Uploaded: true, Properties: map[string]string{}}, owner: r.Caller.ProjectID, visibility: "shared"}
	for _, key := range slices.Sorted(maps.Keys(body)) {
		if err := image.set(key, body[key]); err != nil {
			return rest.Reply{}, err
		}
	}
	image.ID = cmp.Or(image.ID, uuid.NewString())
	switch err := image.validate(); {
	case err != nil:
		return rest.Reply{}, err
	case !r.Caller.Owns(image.owner):
		return rest.Reply{}, notAuthorized("add_image")
	case image.visibility == "public" && !r.Caller.Admin:
		return rest.Reply{}, notAuthorized("publicize_image")
	case s.usedIDs[image.ID]:
		return rest.Reply{}, rest.Conflict("Image with identifier %s already exists!", image.ID)
	}
	s.add(image)
	r.ReplyHeader.Set("Location", r.Origin()+r.URL.Path+"/"+image.ID)
	return rest.Created(image.view())
}

func mismatch(format string, args ...any) error {
	return rest.BadRequest("Provided object does not match schema 'image': "+format, args...)
}

// set takes one member of a create request. Any that is no field is a property.
func (i *record) set(key string, value json.RawMessage) error {
	readOnly := strings.Fields("status size virtual_size checksum os_hash_algo os_hash_value created_at updated_at direct_url self file schema")
	switch {
	case slices.Contains(readOnly, key):
		return rest.Forbidden("Attribute '%s' is read-only.", key)
	case slices.Contains([]string{"location", "locations", "deleted", "deleted_at"}, key), strings.HasPrefix(key, "os_glance"):
		return rest.Forbidden("Attribute '%s' is reserved.", key)
	case utf8.RuneCountInString(key) > longestName:
		return rest.BadRequest("Custom property should not be greater than 255 characters.")
	}
	var property string
	target, isField := map[string]any{
		"id": &i.ID, "name": &i.Name, "owner": &i.owner, "visibility": &i.visibility, "disk_format": &i.diskFormat,
		"container_format": &i.containerFormat, "min_disk": &i.MinDisk, "min_ram": &i.MinRAM,
		"protected": &i.protected, "os_hidden": &i.hidden, "tags": &i.tags,
	}[key]
	if !isField {
		target = &property
	}
	if json.Unmarshal(value, target) != nil || !isField && string(value) == "null" {
		return mismatch("%s is not of the type of '%s'", value, key)
	}
	if !isField {
		i.Properties[key] = property
	}
	return nil
}

func (i *record) validate() error {
	oneOf := func(value, choices string) bool {
		return value == "" || slices.Contains(strings.Fields(choices), value)
	}
	switch {
	case len(i.ID) != 36 || uuid.Validate(i.ID) != nil:
		return mismatch("'%s' is not a UUID", i.ID)
	case utf8.RuneCountInString(i.Name) > longestName:
		return mismatch("the name is too long")
	case strings.ContainsFunc(i.Name, func(r rune) bool { return r > 0xffff }):
		return rest.BadRequest("Param values can't contain 4 byte unicode.")
	case i.visibility == "" || !oneOf(i.visibility, "public private shared community"):
		return mismatch("'%s' is not one of the visibilities", i.visibility)
	case !oneOf(i.diskFormat, "ami ari aki vhd vhdx vmdk raw qcow2 vdi iso ploop"):
		return mismatch("'%s' is not one of the disk formats", i.diskFormat)
	case !oneOf(i.containerFormat, "ami ari aki bare ovf ova docker compressed"):
		return mismatch("'%s' is not one of the container formats", i.containerFormat)
	case i.MinDisk < 0 || i.MinRAM < 0:
		return rest.BadRequest("Cannot be a negative value.")
	case len(i.Properties) > maxProperties:
		return rest.Errorf(http.StatusRequestEntityTooLarge, "The limit has been exceeded on the number of allowed image properties.")
	}
	return nil
}
