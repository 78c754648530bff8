//go:build unix

package cli

import (
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestTerminalAsksOnceAndLaterCommandsNeedNone(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use(demoUser)
	c.change(func() { c.needsBoth = true })
	terminal, cmd := c.liveCreate(false)
	a := asked{terminal, t, cmd}
	a.answer("Password for demo on sandbox", c.password+enterKey)
	a.answer("Passcode for demo on sandbox", goodPasscode+enterKey)
	a.ends(0, "has passed the servers phase")
	c.kcl("delete", "demo", "--yes").is(t, 0)
	c.sawLogins("password", "totp", "application_credential")
	c.hasOnly(c.empty)
}

func TestTerminalShowsADeviceCodeAndWaits(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use(ssoFound + ", auth_type: v3oidcdeviceauthz")
	c.change(func() { c.device = "authorization_pending" })
	terminal, cmd := c.liveCreate(false)
	terminal.Await(patience, "https://sso.example/go", "WDJB-MJHT")
	terminal.AwaitThat(patience, "a poll", func(string) (polled bool) {
		c.change(func() { polled = len(c.logins) > 1 })
		return polled
	})
	c.change(func() { c.device = "" })
	asked{terminal, t, cmd}.ends(0, "has passed the servers phase")
	if shown := terminal.Raw(); strings.Contains(shown, "device-9981") || strings.Contains(shown, ssoBearer) {
		t.Error("a secret was shown")
	}
}

func TestWizardLogsInOnceAndAsksAgainAfterAWrongPasscode(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use(demoUser + ", auth_type: v3multifactor, auth_methods: 'v3password, v3totp', regions: [RegionOne]")
	a := c.wizard()
	a.accept("Which cloud?")
	a.answer("Password for demo", c.password+enterKey)
	a.answer("Passcode for demo", "111111"+enterKey)
	a.answer("rejected that password", c.password+enterKey)
	a.answer("Passcode for demo", goodPasscode+enterKey)
	a.acceptFromName()
	a.accept("Create cluster demo?")
	a.ends(0, "has passed the servers phase")
	c.sawLogins("password+totp", "password+totp", "application_credential")
}
