package doctor

import "testing"

// A node's answer may be anything, and each check must still say something.
func FuzzVitals(f *testing.F) {
	f.Add("disk / 4096 100 0 0 10 0\nnic eth0 1450\ntunnel 1400\npods 1400\nvariable FLANNEL_ETCD_PREFIX=\"/a\"\n")
	f.Add("disk / 0 0 0 0 0 0\ndisk /x 1 1 9 9 1 9\nnic\n")
	f.Fuzz(func(t *testing.T, text string) {
		v := parseHost("node-0", text)
		for _, check := range []func() (string, error){v.Disks, v.FlannelVariables, func() (string, error) { return v.MTU(1450, true) }} {
			if _, err := check(); err != nil && err.Error() == "" {
				t.Errorf("%q gave a finding with no words", text)
			}
		}
	})
}
