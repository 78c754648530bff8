package contract

import (
	"net/url"
	"strings"
)

func (w *world) volume(id string) value {
	w.t.Helper()
	return w.cinder.get("volumes/" + id).is(200).at("volume")
}

func (w *world) awaitVolume(id string, statuses ...string) value {
	w.t.Helper()
	return w.cinder.await("volumes/"+id, "volume.status", statuses...).at("volume")
}

// bootable creates a boot volume as kcl does.
func (w *world) bootable() string {
	w.t.Helper()
	id := w.cinder.create("volume", object{"size": 2, "imageRef": w.debian(), "metadata": object{"kcl:id": "0a1b"}}).is(202).id()
	w.awaitVolume(id, "creating", "downloading", "available")
	return id
}

func volumes(w *world) {
	c, debian := w.cinder, w.debian()
	var root string
	w.holds("zones, types and microversions are listed", func() {
		c.get("os-availability-zone").at("availabilityZoneInfo").has([]object{{"zoneName": "nova", "zoneState": object{"available": true}}})
		c.list("types", "volume_types").where("name", "__DEFAULT__").has([]object{{"is_public": true}})
		c.with("OpenStack-API-Version", "volume 3.71").get("volumes").refused(406, "computeFault", "maximum is 3.70")
	})
	w.holds("bad volumes are refused", func() {
		sparse := w.queueImage(object{"disk_format": "qcow2"})
		w.upload(sparse, qcow2(2<<30)).is(204)
		for text, fields := range map[string]object{
			"malformed or otherwise incorrect":     {"name": "a"},
			"field/attribute size":                 {"size": -1},
			"name has 256 characters":              {"size": 1, "name": strings.Repeat("a", 256)},
			"field/attribute k.":                   {"size": 1, "metadata": object{"k": strings.Repeat("a", 256)}},
			"Availability zone 'annex' is invalid": {"size": 1, "availability_zone": "annex"},
			"Invalid image identifier":             {"size": 2, "imageRef": unknownID},
			"Image virtual size is 2GB":            {"size": 1, "imageRef": sparse},
			"is not active":                        {"size": 2, "imageRef": w.queueImage(nil)},
			"smaller than the image minDisk":       {"size": 2, "imageRef": w.newImage(object{"min_disk": 3})},
		} {
			c.create("volume", fields).refused(400, "badRequest", text)
		}
		c.create("volume", object{"size": 1, "volume_type": "slow"}).refused(404, "itemNotFound", "Volume type with name slow could not be found")
		c.list("volumes", "volumes").count(0)
	})
	w.holds("a volume has its owner tags at once, and its image later", func() {
		tagged := object{"name": "k", "description": ownerTag, "size": 2, "metadata": object{"a/b": "k", "kcl:id": "0a1b"}}
		root = c.create("volume", merged(tagged, object{"imageRef": debian})).is(202).has(tagged).
			has(object{"status": "creating", "bootable": "false", "volume_image_metadata": absent}).id()
		w.awaitVolume(root, "creating", "downloading", "available").has(tagged).has(object{
			"bootable": "true", "volume_type": "__DEFAULT__", "availability_zone": "nova", "attachments": none(), "source_volid": nil, "snapshot_id": nil,
			"volume_image_metadata": object{"image_id": debian, "image_name": "debian-12"}, "os-vol-host-attr:host": absent,
		})
	})
	w.holds("a blank volume does not boot", func() {
		c.create("volume", object{"name": "k-2", "size": 2, "metadata": object{"a/b": "k"}}).is(202)
		id := c.create("volume", object{"size": 2}).is(202).id()
		w.awaitVolume(id, "creating", "available").has(object{"bootable": "false", "name": nil, "description": nil, "metadata": object{}})
	})
	w.holds("pages link to the next, and keep their filter", func() {
		first := c.get("volumes/detail")
		first.at("volumes").count(PageSize)
		first.says("volumes_links.0.href", c.url+"/volumes/detail?")
		c.list("volumes/detail", "volumes").are("name", "k", "k-2", "")
		c.list("volumes/detail?name=k", "volumes").has([]object{{"volume_image_metadata": object{"image_id": debian}}})
		c.list("volumes?metadata="+url.QueryEscape("{'a/b':'k'}"), "volumes").are("name", "k", "k-2")
		c.list("volumes?metadata="+url.QueryEscape("{'a/b':'k','kcl:id':'0a1b'}"), "volumes").are("name", "k")
		c.list("volumes?colour=red", "volumes").count(3)
		c.with("OpenStack-API-Version", "volume 3.31").get("volumes?colour=red").refused(400, "badRequest", "Invalid filters colour")
	})
	w.holds("a member reads the quota, and meets it", func() {
		c.create("volume", object{"size": 5}).refused(413, "overLimit", "Requested 5G, quota is 10G and 6G has been consumed")
		c.create("volume", object{"size": 4}).refused(413, "overLimit", "Maximum number of volumes allowed (3) exceeded").headed("Retry-After", "0")
		c.get("limits").at("limits.absolute").has(object{"maxTotalVolumes": 3, "totalVolumesUsed": 3, "maxTotalVolumeGigabytes": 10, "totalGigabytesUsed": 6})
		c.get("os-quota-sets/" + w.projectID + "?usage=true").at("quota_set.gigabytes").has(object{"in_use": 6, "limit": 10})
	})
	w.holds("another project sees none of it", func() {
		other := w.as(w.Other)
		other.cinder.list("volumes?all_tenants=true", "volumes").count(0)
		other.cinder.delete("volumes/"+root).refused(404, "itemNotFound", "could not be found")
		other.cinder.get("os-quota-sets/" + w.projectID).is(403)
		other.cinder.above("/v3").get("v3/"+w.projectID+"/volumes").refused(400, "badRequest", "Malformed request url")
	})
	w.holds("a volume is deleted in the background", func() {
		c.delete("volumes/" + root).is(202)
		w.awaitVolume(root, "deleting", gone)
		c.delete("volumes/"+root).refused(404, "itemNotFound", "could not be found")
	})
}
