package contract

import "strings"

func givenRoot(volume string) object {
	return object{"source_type": "volume", "destination_type": "volume", "uuid": volume, "boot_index": 0}
}

func newRoot(image string) object {
	return object{"source_type": "image", "destination_type": "volume", "uuid": image, "boot_index": 0, "volume_size": 2}
}

func onRoot(root object) object {
	return object{"name": "a", "imageRef": "", "flavorRef": disklessFlavor, "networks": "none", "block_device_mapping_v2": []object{root}}
}

func bootVolumes(w *world) {
	root, blank := w.bootable(), w.cinder.create("volume", object{"size": 1}).is(202).id()
	fresh := newRoot(w.debian())
	var server string
	w.holds("bad mappings are refused, and claim no volume", func() {
		w.awaitVolume(blank, "creating", "available")
		for text, device := range map[string]object{
			"is not bootable":              givenRoot(blank),
			"failed to get volume":         givenRoot(unknownID),
			"failed to get image":          merged(fresh, object{"uuid": unknownID}),
			"non-zero size":                merged(fresh, object{"volume_size": absent}),
			"Boot sequence":                merged(fresh, object{"boot_index": 1}),
			"'volume_type' was unexpected": merged(fresh, object{"volume_type": "slow"}),
		} {
			w.nova.create("server", onRoot(device)).refused(400, "badRequest", text)
		}
		w.nova.at("2.67").create("server", onRoot(merged(fresh, object{"volume_type": "slow"}))).refused(400, "badRequest", "Volume type slow could not be found")
		w.nova.create("server", merged(onRoot(givenRoot(root)), object{"networks": []object{{"port": unknownID}}})).refused(400, "badRequest", unknownID)
		w.as(w.Other).nova.create("server", onRoot(givenRoot(root))).refused(400, "badRequest", "failed to get volume")
		w.volume(root).has(object{"status": "available"})
	})
	w.holds("a server claims its volume at once, and boots from it in another zone", func() {
		server = w.boot(merged(onRoot(givenRoot(root)), object{"availability_zone": "annex"}))
		w.awaitVolume(root, "reserved", "attaching", "in-use").has(object{
			"attachments": []object{{"server_id": strings.TrimPrefix(server, "servers/"), "volume_id": root}},
		})
		w.built(server, "ACTIVE").has(object{"image": "", "os-extended-volumes:volumes_attached": []object{{"id": root, "delete_on_termination": false}}})
	})
	w.holds("a volume in use is neither deleted nor shared", func() {
		w.cinder.delete("volumes/"+root).refused(400, "badRequest", "attached")
		w.nova.create("server", onRoot(givenRoot(root))).refused(400, "badRequest", "status must be")
	})
	var made, transient string
	w.holds("a volume that Nova makes carries no owner tag", func() {
		transient = w.boot(merged(onRoot(merged(fresh, object{"delete_on_termination": true})), object{"metadata": object{"k": "v"}}))
		made = w.built(transient, "ACTIVE").text("os-extended-volumes:volumes_attached.0.id")
		w.volume(made).has(object{"name": "", "description": "", "metadata": object{}, "status": "in-use", "size": 2})
	})
	w.holds("through Nova the volume quota is a fault", func() {
		w.built(w.boot(merged(onRoot(fresh), inAnnex())), "ERROR").says("fault.message", "aborted: VolumeLimitExceeded")
	})
	w.holds("a volume outlives its server, unless told not to", func() {
		w.remove(transient)
		w.awaitVolume(made, "available", "deleting", gone)
		w.remove(server)
		w.volume(root).has(object{"status": "available", "attachments": none(), "metadata": object{"kcl:id": "0a1b"}})
	})
}
