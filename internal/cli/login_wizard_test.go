//go:build unix

package cli

import (
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestWizardShowsADeviceCodeOnItsOwnScreen(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use(ssoFound + ", auth_type: v3oidcdeviceauthz")
	a := c.wizard()
	a.accept("Which cloud?")
	a.Await(wizardPatience, "waits for you to approve", "WDJB-MJHT")
	a.accept("Try again")
	a.acceptFromName()
	a.accept("Create cluster demo?")
	a.ends(0, "has passed the servers phase")
	c.sawLogins("sso device", "sso device_code", "federation", "token", "application_credential")
}
