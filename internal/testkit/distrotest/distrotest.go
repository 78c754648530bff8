// Package distrotest lets tests read user-data.
package distrotest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_3/types"
	"github.com/vincent-petithory/dataurl"
)

// Unpack returns the text of user-data, which kcl compresses if it is large. A search of the compressed form would never find
// anything.
func Unpack(t testing.TB, userData []byte) string {
	t.Helper()
	var wrapper types.Config
	if json.Unmarshal(userData, &wrapper) == nil && wrapper.Ignition.Config.Replace.Source != nil {
		inner, err := dataurl.DecodeString(*wrapper.Ignition.Config.Replace.Source)
		if err != nil {
			t.Fatal(err)
		}
		userData = inner.Data
	}
	if packed, err := gzip.NewReader(bytes.NewReader(userData)); err == nil {
		if userData, err = io.ReadAll(packed); err != nil {
			t.Fatal(err)
		}
	}
	return string(userData)
}
