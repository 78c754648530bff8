package cloud

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
)

// APIError is a service's refusal, with anything secret taken out.
type APIError struct {
	Method, Path string
	Status       int
	// Type is Neutron's or an identity provider's name for the error.
	Type      string
	Message   string
	RequestID string
}

func (e *APIError) Error() string {
	text := fmt.Sprintf("%s %s answered %d: %s", e.Method, e.Path, e.Status, e.Message)
	if e.RequestID != "" {
		text += " (request " + e.RequestID + ")"
	}
	return text
}

// Explain classes an error from gophercloud and makes it safe to show. Every
// such error must pass through it, because the raw one holds the reply's body
// and Nova echoes user-data there. Other errors come back as they are.
func Explain(err error) error {
	var (
		explained *failure.Error
		response  gophercloud.ErrUnexpectedResponseCode
		transport *url.Error
		network   net.Error
	)
	switch {
	case err == nil, errors.As(err, &explained), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, &response):
		return explainResponse(response)
	case tlsFix(err) != "":
		return failure.New(failure.Failed, "%w", err).WithFix("%s", tlsFix(err))
	case errors.As(err, &transport) && transport.Timeout():
		return failure.New(failure.Transient, "%s did not answer in time", transport.URL).WithFix(checkTheWay)
	case errors.As(err, &transport), errors.As(err, &network), errors.Is(err, io.ErrUnexpectedEOF):
		return failure.New(failure.Transient, "%w", err).WithFix(checkTheWay)
	}
	return err
}

const checkTheWay = "Check that this machine can reach the cloud (VPN, proxy, firewall), then run the same command again."

// tlsFix is the advice for a handshake that cannot succeed, and is empty for any other error.
func tlsFix(err error) string {
	var (
		verification *tls.CertificateVerificationError
		plain        tls.RecordHeaderError
		operation    *net.OpError
	)
	switch {
	case errors.As(err, &verification):
		return "Set cacert in clouds.yaml to the file of your cloud's certificate authority."
	case errors.As(err, &plain), errors.Is(err, http.ErrSchemeMismatch):
		return "That port does not speak TLS. Check the address's scheme and port."
	case errors.As(err, &operation) && operation.Op == "remote error" && strings.Contains(operation.Error(), "certificate"):
		return "Set cert and key in clouds.yaml to a client certificate that the cloud accepts."
	}
	return ""
}

// Rejected reports whether Keystone or an identity provider turned a login's secret down.
func Rejected(err error) bool {
	var api *APIError
	return errors.As(Explain(err), &api) && (api.Status == http.StatusUnauthorized || api.Type == "invalid_grant")
}

// Status returns the HTTP status behind an error, or 0 if there is none.
func Status(err error) int {
	var api *APIError
	if errors.As(Explain(err), &api) {
		return api.Status
	}
	return 0
}

func explainResponse(r gophercloud.ErrUnexpectedResponseCode) error {
	api := &APIError{Method: r.Method, Path: r.URL, Status: r.Actual, RequestID: requestID(r.ResponseHeader)}
	if u, err := url.Parse(r.URL); err == nil {
		api.Path = u.Path
	}
	refusal := readRefusal(r.Actual, r.ResponseHeader, r.Body)
	api.Type, api.Message = refusal.kind, cmp.Or(withoutEchoes(refusal.message), http.StatusText(r.Actual))

	explained := &failure.Error{Err: api}
	switch {
	case refusal.overQuota():
		explained.Fix = "Free some quota or ask for more, then run the same command again."
	case refusal.passing(), api.Status == http.StatusConflict && api.Method == http.MethodDelete && strings.Contains(api.Type, "InUse"):
		explained.Class, explained.RetryAfter = failure.Transient, refusal.retryAfter
	case api.lacksOwnRole():
		explained.Fix = "Keystone delegates only roles that it has on record for the user, and a federated (SSO) user's may last only " +
			"as long as a login. Ask the cloud's operator to assign you the roles directly, or to set the identity provider's " +
			"authorization_ttl. Or set identity.mode to supplied or none."
	case api.Status == http.StatusUnauthorized:
		explained.Fix = "The login has expired, or it is an application credential whose access rules do not allow that. Use another."
	case api.Status == http.StatusForbidden:
		explained.Fix = "This login's roles do not allow that. Use another login, or ask the cloud's operator."
	default:
		explained.Fix = "Run the same command again. If that fails too, give the request ID to the cloud's operator."
	}
	return explained
}

// lacksOwnRole recognises Keystone's refusal to delegate a role that the token has.
func (e *APIError) lacksOwnRole() bool {
	delegates := strings.HasSuffix(e.Path, "/application_credentials") || strings.HasSuffix(e.Path, "/OS-TRUST/trusts")
	return delegates && e.Method == http.MethodPost && strings.Contains(e.Message, "Could not find role")
}

func requestID(h http.Header) string {
	return cmp.Or(h.Get("X-Openstack-Request-Id"), h.Get("X-Compute-Request-Id"))
}

// withoutEchoes removes echoed input: what follows a validation error's "Value:", and
// any run that is longer than an ID and could be user-data, a token or a secret.
func withoutEchoes(message string) string {
	const longest = 400
	tooLong := strings.HasSuffix(message, "is too long")
	if before, _, echoed := strings.Cut(message, " Value: "); echoed {
		if message = before; tooLong {
			message += " It is too long."
		}
	}
	message = regexp.MustCompile(`[A-Za-z0-9+/=_]{48,}`).ReplaceAllString(message, "[redacted]")
	if text := []rune(strings.Join(strings.Fields(message), " ")); len(text) > longest {
		return string(text[:longest]) + "…"
	}
	return strings.Join(strings.Fields(message), " ")
}
