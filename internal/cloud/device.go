package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"example.com/kcl/internal/backoff"
)

// RFC 8628's default polling interval, and an expiry for providers that set none.
const (
	devicePoll   = 5 * time.Second
	deviceExpiry = 15 * time.Minute
)

// deviceCode is a login that waits for its user to approve it in a browser.
type deviceCode struct {
	oauth2.DeviceAuthResponse
	verifier string
}

func (d *deviceCode) instruction() string {
	return "open " + cmp.Or(d.VerificationURIComplete, d.VerificationURI) + " and confirm the code " + d.UserCode
}

func (o *oidc) byDevice(ctx context.Context, k *keystone, p *prompter) (bearer string, err error) {
	e := p.entry
	if e.Tell == nil && e.AskPassword == nil {
		return "", badInput("cloud %s logs in with a device code, and there is no terminal to show one on", e.Name).
			WithFix("Run a command on a terminal: later commands use its login until that expires.")
	}
	p.used = true
	pending, _ := k.keyring.deviceCodes.LoadAndDelete(e.loginKey())
	code, _ := pending.(*deviceCode)
	shown := code != nil && time.Now().Before(code.Expiry)
	if !shown {
		if code, err = o.newDeviceCode(ctx, k); err != nil {
			return "", err
		}
	}
	if e.Tell != nil {
		e.Tell("To log in to " + e.Name + ", " + code.instruction())
		return o.awaitApproval(ctx, k, code)
	}
	if shown {
		if bearer, err = o.poll(ctx, k, code); apiError(err).Type != "authorization_pending" && apiError(err).Type != "slow_down" {
			return bearer, err
		}
	}
	k.keyring.deviceCodes.Store(e.loginKey(), code)
	return "", badInput("cloud %s waits for you to approve this login", e.Name).WithFix("In a browser, %s. Then try again.", code.instruction())
}

func (o *oidc) newDeviceCode(ctx context.Context, k *keystone) (*deviceCode, error) {
	if err := o.discover(ctx, k); err != nil {
		return nil, err
	}
	code, form := &deviceCode{}, url.Values{"client_id": {o.entry.settings["client_id"]}, "scope": {o.scope()}}
	if method := strings.ToLower(o.entry.settings["code_challenge_method"]); method != "" {
		code.verifier = oauth2.GenerateVerifier()
		form["code_challenge_method"], form["code_challenge"] = []string{"plain"}, []string{code.verifier}
		if method == "s256" {
			form["code_challenge_method"], form["code_challenge"] = []string{"S256"}, []string{oauth2.S256ChallengeFromVerifier(code.verifier)}
		}
	}
	if err := o.post(ctx, k, o.endpoints.Device, form, &code.DeviceAuthResponse); err != nil {
		return nil, err
	}
	if code.DeviceCode == "" {
		return nil, &providerError{o.endpoints.Device, errors.New("its reply holds no device code")}
	}
	k.keyring.addSecrets(code.DeviceCode, code.verifier)
	if code.Expiry.IsZero() {
		code.Expiry = time.Now().Add(deviceExpiry)
	}
	return code, nil
}

func (o *oidc) poll(ctx context.Context, k *keystone, code *deviceCode) (string, error) {
	form := url.Values{"grant_type": {grantType(oidcDevice)}, "device_code": {code.DeviceCode}, "client_id": {o.entry.settings["client_id"]}}
	if code.verifier != "" {
		form.Set("code_verifier", code.verifier)
	}
	return o.exchange(ctx, k, form)
}

func (o *oidc) awaitApproval(ctx context.Context, k *keystone, code *deviceCode) (string, error) {
	interval := devicePoll
	if code.Interval > 0 {
		interval = time.Duration(min(code.Interval, 60)) * time.Second
	}
	for time.Now().Before(code.Expiry) {
		if err := backoff.Sleep(ctx, interval); err != nil {
			return "", err
		}
		switch bearer, err := o.poll(ctx, k, code); apiError(err).Type {
		case "authorization_pending":
		case "slow_down":
			interval += devicePoll
		case "expired_token":
			code.Expiry = time.Time{}
		case "access_denied":
			return "", badInput("the login to cloud %s was declined in the browser", o.entry.Name).WithFix("Run the same command again, and approve it.")
		default:
			return bearer, err
		}
	}
	return "", badInput("the device code for cloud %s expired before it was approved", o.entry.Name).WithFix("Run the same command again for a new device code.")
}
