//go:build linux && openstack

package openstack

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
)

// The tests here hold the services' set-up to what other tests count on.

func TestPagesHaveTheirRegionsSize(t *testing.T) {
	t.Parallel()
	const enough = 3
	p := newProject(t, defaultPages())
	me := p.as(t, member)
	for range enough {
		me.network.create(t, "networks", "network", object{})
		me.image.call(t, http.MethodPost, "images", object{}, nil)
		me.volume.create(t, "volumes", "volume", object{"size": 1})
	}
	for _, in := range []region{defaultPages(), smallPages()} {
		me := logIn(t, p.accounts[member], in)
		for kind, s := range map[string]service{"flavors": me.compute, "networks": me.network, "images": me.image, "volumes": me.volume} {
			if got := len(get[inventory](t, s, kind, kind)); min(got, enough) != min(in.pageSize, enough) {
				t.Errorf("the first page in %s has %d %s", in.name, got, kind)
			}
		}
	}
}

func TestServersOfAGroupBootFromVolumesOnDifferentHosts(t *testing.T) {
	t.Parallel()
	p := newProject(t, defaultPages())
	me := p.as(t, member)
	var image struct{ ID string }
	me.image.call(t, http.MethodPost, "images", object{"name": "mine", "disk_format": "raw", "container_format": "bare"}, &image)
	check(t, imagedata.Upload(t.Context(), me.image.ServiceClient, image.ID, bytes.NewReader(make([]byte, 2<<20))).Err)
	nova := me.compute.at("2.52")
	group := nova.create(t, "os-server-groups", "server_group", object{"name": "apart", "policies": []string{"soft-anti-affinity"}})

	hosts := map[any]bool{}
	for _, zone := range []string{"nova", "nova", "annex"} {
		volume := me.volume.create(t, "volumes", "volume", object{"size": 1, "imageRef": image.ID})
		awaitField(t, me.volume, "volumes/"+volume, "volume", "status", "available")
		var made struct{ Server struct{ ID string } }
		nova.call(t, http.MethodPost, "servers", object{
			"os:scheduler_hints": object{"group": group},
			"server": object{
				"name": "apart", "flavorRef": "5", "networks": "none", "availability_zone": zone,
				"block_device_mapping_v2": []object{{"uuid": volume, "source_type": "volume", "destination_type": "volume", "boot_index": 0}},
			},
		}, &made)
		server := awaitField(t, nova, "servers/"+made.Server.ID, "server", "status", "ACTIVE")
		if got := server["OS-EXT-AZ:availability_zone"]; got != zone {
			t.Errorf("a server for the zone %s is in %s", zone, got)
		}
		hosts[server["hostId"]] = true
	}
	if len(hosts) != 3 {
		t.Errorf("three servers are on %d hosts", len(hosts))
	}
	if counts := p.inventory(t).counts(); counts["image"] != 1 || counts["server_group"] != 1 || counts["volume"] != 3 {
		t.Errorf("the inventory misses something: %v", counts)
	}
}

func TestKeystoneTakesAOneTimeCode(t *testing.T) {
	t.Parallel()
	p := newProject(t, defaultPages())
	account, secret := p.accounts[member], []byte("twenty bytes of seed")
	p.operator.identity.create(t, "credentials", "credential",
		object{"type": "totp", "user_id": account.UserID, "blob": base32.StdEncoding.EncodeToString(secret)})
	account.Password = ""

	account.Passcode = oneTimeCode(secret, time.Now().Add(-time.Hour))
	if _, err := authenticate(t.Context(), account); status(err) != http.StatusUnauthorized {
		t.Errorf("a login with an old code gave %v", err)
	}
	account.Passcode = oneTimeCode(secret, time.Now())
	_, err := authenticate(t.Context(), account)
	check(t, err)
}

// oneTimeCode is RFC 6238's, with its usual settings.
func oneTimeCode(secret []byte, at time.Time) string {
	mac := hmac.New(sha1.New, secret)
	mac.Write(binary.BigEndian.AppendUint64(nil, uint64(at.Unix()/30)))
	sum := mac.Sum(nil)
	return fmt.Sprintf("%06d", binary.BigEndian.Uint32(sum[sum[len(sum)-1]&0xf:])&0x7fffffff%1_000_000)
}

func (p *project) imageID(t *testing.T) string {
	t.Helper()
	return get[inventory](t, p.operator.image, "images?name=debian-12", "images")[0].ID
}

// awaitField waits until a field of a resource has a value, and returns the resource.
func awaitField(t *testing.T, s service, path, kind, field, want string) (found object) {
	t.Helper()
	eventually(t, func() string {
		found = get[object](t, s, path, kind)
		switch got := fmt.Sprint(found[field]); {
		case got == want:
			return ""
		case strings.Contains(strings.ToLower(got), "error"):
			t.Fatalf("%s has failed: %v", path, found)
		}
		return fmt.Sprintf("the %s of %s to be %s: %v", field, path, want, found)
	})
	return found
}
