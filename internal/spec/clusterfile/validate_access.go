package clusterfile

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/spec"
)

func (v *validator) access() {
	if v.Access.AllowedCIDRs != nil && len(v.Access.AllowedCIDRs) == 0 {
		v.report("access.allowedCIDRs", "List the ranges that you connect from, or remove the key to allow all.",
			"an empty list would lock everyone out, kcl too")
	}
	for i, key := range v.Access.SSHKeys {
		v.publicKey(fmt.Sprintf("access.sshKeys[%d]", i), key)
	}
	v.bastion(v.Access.Bastion)
	v.proxy(v.Proxy)
}

// publicKey does not echo the value, which may be a private key.
func (v *validator) publicKey(field, text string) {
	const fix = "Paste the one line of a public key file, such as ~/.ssh/id_ed25519.pub."
	switch _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); {
	case strings.Contains(text, "PRIVATE KEY"):
		v.report(field, fix, "this is a private key, and a cluster file holds no secret")
	case err != nil || strings.ContainsAny(text, "\r\n"):
		v.report(field, fix, "this is not one SSH public key")
	}
}

func (v *validator) bastion(b spec.Bastion) {
	if b.Host == "" && v.Defaults.Access.Bastion.Host != "" || b == (spec.Bastion{}) {
		return // An empty host switches the site's bastion off.
	}
	if b.Host == "" {
		v.report("access.bastion.host", "Add its name or address.", "a bastion needs a host")
	}
	v.host("access.bastion.host", b.Host)
	if !matches(`[\pL\pN_][\pL\pN_.@-]*`, b.User) {
		v.report("access.bastion.user", "Write the name that you log in to it with.", "%q is not a user name", b.User)
	}
	if b.Port < 0 || b.Port > 65535 {
		v.report("access.bastion.port", "Write one from 1 to 65535.", "%d is not a port", b.Port)
	}
	if strings.ContainsAny(b.IdentityFile, "\r\n") {
		v.report("access.bastion.identityFile", "Write the path of the key, not the key.", "this is not a path")
	}
	if b.HostKey != "" {
		v.publicKey("access.bastion.hostKey", b.HostKey)
	}
}

func (v *validator) host(field, host string) {
	if address, err := netip.ParseAddr(host); (err != nil || address.Zone() != "") && !matches(`[A-Za-z0-9]([A-Za-z0-9._-]{0,251}[A-Za-z0-9])?`, host) {
		v.report(field, "Write the name or address alone, with no user, scheme or port.", "%q is not a host", host)
	}
}

func (v *validator) proxy(p spec.Proxy) {
	u, err := url.Parse(p.URL)
	switch {
	case p.URL == "" && v.Defaults.Proxy.URL == "" && (p.User != "" || p.NoProxy != nil):
		v.report("proxy.url", "Add one like http://proxy.example.org:3128.", "a proxy needs an address")
	case p.URL == "":
	case strings.Contains(p.URL, "@"):
		v.report("proxy.url", "Put the name in proxy.user and the password in "+spec.ProxyPasswordVariable+".", "the address holds a login, and a cluster file holds no secret")
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "":
		v.report("proxy.url", "Write one like http://proxy.example.org:3128.", "this is not the address of an HTTP proxy")
	}
	for i, name := range p.NoProxy {
		if !matches(`[A-Za-z0-9._:/-]+`, name) {
			v.report(fmt.Sprintf("proxy.noProxy[%d]", i), "Give each name, .domain, address or range an item of its own, with no *.", "%q cannot bypass a proxy", name)
		}
	}
}
