package cloudconf

import (
	"strings"
	"testing"

	"example.com/kcl/internal/testkit/conftest"
)

func TestEveryKeyAndValueThatUsersMaySetIsReadByTheAddons(t *testing.T) {
	values := strings.Fields(`true YES off 0 7 010 -1 1.5 5s 1m30s 99999999999 text public v2 barbican SOURCE_IP configDrive https://k/v3`)
	for _, written := range Headings() {
		heading, keys := Lookup(written)
		for _, key := range Settable(keys) {
			accepted := 0
			for _, value := range values {
				if cause, _ := keys[key].Check(value); cause != "" {
					continue
				}
				accepted++
				text, err := File{heading: {key: {value}}}.Encode()
				if err == nil {
					_, err = conftest.Read(text)
				}
				if err != nil {
					t.Errorf("%s: %v", text, err)
				}
			}
			if accepted == 0 {
				t.Errorf("%s in %s takes nothing", key, heading)
			}
		}
	}
}

func TestTextThatGcfgWouldChangeIsAnErrorThatQuotesNothing(t *testing.T) {
	for _, value := range []string{"hush\r", "hush\x00", "hush\xff"} {
		_, err := File{Global: {"password": {value}}}.Encode()
		if err == nil || strings.Contains(err.Error(), "hush") || !strings.Contains(err.Error(), "password in [Global]") {
			t.Errorf("%q: %v", value, err)
		}
	}
}
