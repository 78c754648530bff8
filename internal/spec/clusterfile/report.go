package clusterfile

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

// report collects the problems of one cluster file, and checks the kinds of value that many keys share.
type report struct {
	positions          positions
	problems, warnings Problems
	// cidrProblems counts the problems of CIDRs that overlap or are too small.
	cidrProblems int
}

func (r *report) warn(field, cause, fix string) {
	r.warnings = append(r.warnings, r.positions.problem(field, cause, fix))
}

// add skips a field that already has a problem, in itself or in a parent:
// its value is then a default that the user never wrote.
func (r *report) add(field, fix, format string, args ...any) {
	for _, p := range r.problems {
		if field == p.Field || strings.HasPrefix(field, p.Field+".") {
			return
		}
	}
	r.problems = append(r.problems, r.positions.problem(field, fmt.Sprintf(format, args...), fix))
}

// oneOf checks that a value is among the choices of a key, which is given as "Type.key".
func (r *report) oneOf(field, value, key string) {
	if known := choices()[key]; !slices.Contains(known, value) {
		r.add(field, spec.Suggest(value, known), "this release does not support %q", value)
	}
}

// names checks that a list has no empty or repeated name. Only the cloud can tell whether the names exist.
func (r *report) names(field string, names []string) {
	for i, name := range names {
		if item := fmt.Sprintf("%s[%d]", field, i); name == "" {
			r.add(item, "Fill it in or remove it.", "this item is empty")
		} else if slices.Index(names, name) < i {
			r.add(item, "Keep one of the two.", "%q is listed twice", name)
		}
	}
}

// addIfWritten skips a value that comes from the cluster's state, which the user must still be able to operate.
func (r *report) addIfWritten(field, fix, format string, args ...any) {
	if r.positions.has(field) {
		r.add(field, fix, format, args...)
	}
}

func (r *report) addCIDRProblem(field, fix, format string, args ...any) {
	before := len(r.problems)
	r.add(field, fix, format, args...)
	r.cidrProblems += len(r.problems) - before
}

func (r *report) once(seen map[string]bool, field, name string) {
	if seen[name] {
		r.add(field, "Keep one of the two.", "%s is listed twice", name)
	}
	seen[name] = true
}

func (r *report) host(field, host string) {
	if address, err := netip.ParseAddr(host); (err != nil || address.Zone() != "") && !matches(`[A-Za-z0-9]([A-Za-z0-9._-]{0,251}[A-Za-z0-9])?`, host) {
		r.add(field, "Write the name or address alone, with no user, scheme or port.", "%q is not a host", host)
	}
}

// certificates checks PEM text, which may be empty.
func (r *report) certificates(field, text string) {
	switch {
	case strings.Contains(text, "PRIVATE KEY"):
		r.add(field, "Keep only the certificates.", "this contains a private key, and a cluster file must not contain secrets")
	case text != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(text)):
		r.add(field, "Paste the PEM text itself, below `ca: |`.", "no certificate was found in it")
	}
}

// url does not echo the value, which may hold a password.
func (r *report) url(field, address string) {
	if address == "" {
		return
	}
	switch u, err := url.Parse(address); {
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || !matches(`[!-~]+`, address):
		r.add(field, "Write a URL like https://mirror.example.org/path.", "this is not an HTTP or HTTPS address")
	case u.User != nil:
		r.add(field, "Use an address that needs no login. For a registry, give the login under `registries`.", "the address contains credentials, which would be written to user-data")
	}
}
