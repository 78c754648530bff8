package maintenance

import (
	"testing"
)

func TestAVersionIsNotTakenForOneThatStartsWithIt(t *testing.T) {
	for reported, want := range map[string]bool{"v1.33.1": true, "1.33.1+dfsg1": true, "v1.33.10": false, "v1.34.1": false} {
		if IsRelease(reported, "1.33.1") != want {
			t.Errorf("%s: want %v", reported, want)
		}
	}
}
