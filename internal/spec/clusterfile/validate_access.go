package clusterfile

import (
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/spec"
)

func checkAccess(r *report, access, site spec.Access) {
	if access.AllowedCIDRs != nil && len(access.AllowedCIDRs) == 0 {
		r.add("access.allowedCIDRs", "List the CIDRs that you connect from, or remove the key to allow all.",
			"an empty list would lock everyone out, including kcl")
	}
	for i, key := range access.SSHKeys {
		checkPublicKey(r, fmt.Sprintf("access.sshKeys[%d]", i), key)
	}
	checkBastion(r, access.Bastion, site.Bastion)
}

// checkPublicKey does not echo the value, which may be a private key.
func checkPublicKey(r *report, field, text string) {
	const fix = "Paste the one line of a public key file, such as ~/.ssh/id_ed25519.pub."
	switch _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); {
	case strings.Contains(text, "PRIVATE KEY"):
		r.add(field, fix, "this is a private key, and a cluster file must not contain secrets")
	case err != nil || strings.ContainsAny(text, "\r\n"):
		r.add(field, fix, "this is not one SSH public key")
	}
}

func checkBastion(r *report, b, site spec.Bastion) {
	if b.Host == "" && site.Host != "" || b == (spec.Bastion{}) {
		return // An empty host switches the site's bastion off.
	}
	if b.Host == "" {
		r.add("access.bastion.host", "Add its name or address.", "a bastion needs a host")
	}
	r.host("access.bastion.host", b.Host)
	if b.User != "" && !matches(`[\pL\pN_][\pL\pN_.@-]*`, b.User) {
		r.add("access.bastion.user", "Write the name that you log in to it with.", "%q is not a user name", b.User)
	}
	if b.Port < 0 || b.Port > 65535 {
		r.add("access.bastion.port", "Write a port from 1 to 65535.", "%d is not a port", b.Port)
	}
	if strings.ContainsAny(b.IdentityFile, "\r\n") {
		r.add("access.bastion.identityFile", "Write the path of the key, not the key.", "this is not a path")
	}
	if b.HostKey != "" {
		checkPublicKey(r, "access.bastion.hostKey", b.HostKey)
	}
}

func checkProxy(r *report, p, site spec.Proxy) {
	u, err := url.Parse(p.URL)
	switch {
	case p.URL == "" && site.URL == "" && (p.User != "" || p.NoProxy != nil):
		r.add("proxy.url", "Add a URL like http://proxy.example.org:3128.", "a proxy needs an address")
	case p.URL == "":
	case strings.Contains(p.URL, "@"):
		r.add("proxy.url", "Put the name in proxy.user and the password in "+spec.ProxyPasswordVariable+".", "the address contains credentials, and a cluster file must not contain secrets")
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "":
		r.add("proxy.url", "Write a URL like http://proxy.example.org:3128.", "this is not the address of an HTTP proxy")
	}
	for i, name := range p.NoProxy {
		if !matches(`[A-Za-z0-9._:/-]+`, name) {
			r.add(fmt.Sprintf("proxy.noProxy[%d]", i), "Give each name, .domain, address or CIDR its own list item, with no *.", "%q cannot bypass a proxy", name)
		}
	}
}
