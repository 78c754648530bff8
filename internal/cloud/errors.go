package cloud

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
)

// APIError is a service's refusal, with anything secret taken out.
type APIError struct {
	Method, Path string
	Status       int
	// Type is Neutron's name for the error.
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
		reauth    *gophercloud.ErrUnableToReauthenticate
		response  gophercloud.ErrUnexpectedResponseCode
		transport *url.Error
		network   net.Error
	)
	switch {
	case err == nil, errors.As(err, &explained), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, &reauth):
		return fmt.Errorf("could not renew the login: %w", Explain(reauth.ErrReauth))
	case errors.As(err, &response):
		return explainResponse(response)
	case isCertificateError(err):
		return failure.New(failure.Failed, "%w", err).WithFix("Set cacert in clouds.yaml to the file of your cloud's certificate authority.")
	case errors.As(err, &transport) && transport.Timeout():
		return failure.New(failure.Transient, "%s did not answer in time", transport.URL)
	case errors.As(err, &transport), errors.As(err, &network), errors.Is(err, io.ErrUnexpectedEOF):
		return failure.New(failure.Transient, "%w", err)
	}
	return err
}

func isCertificateError(err error) bool {
	var verification *tls.CertificateVerificationError
	return errors.As(err, &verification)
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
	api.Type, api.Message = readBody(r.Body)
	api.Message = cmp.Or(redact(api.Message), http.StatusText(r.Actual))

	explained := &failure.Error{Err: api}
	// Over quota is 403, 409 or 413, by service, so the status alone says little.
	switch {
	case api.Type == "OverQuota" || strings.Contains(strings.ToLower(api.Message), "quota exceeded"):
		explained.Fix = "Free some quota or ask for more, then run the same command again."
	case slices.Contains([]int{408, 429, 500, 502, 503, 504}, api.Status),
		api.Status == http.StatusConflict && api.Method == http.MethodDelete && strings.Contains(api.Type, "InUse"):
		explained.Class, explained.RetryAfter = failure.Transient, retryAfter(r.ResponseHeader.Get("Retry-After"))
	case api.Status == http.StatusUnauthorized:
		explained.Fix = "The login has expired, or it is an application credential whose access rules do not allow that. Use another."
	case api.Status == http.StatusForbidden:
		explained.Fix = "This login's roles do not allow that. Use another login, or ask the cloud's operator."
	default:
		explained.Fix = "Run the same command again. If that fails too, give the request ID to the cloud's operator."
	}
	return explained
}

func requestID(h http.Header) string {
	return cmp.Or(h.Get("X-Openstack-Request-Id"), h.Get("X-Compute-Request-Id"))
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.Atoi(header); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return 0
}

// readBody finds the message, which each service wraps in a key of its own.
func readBody(body []byte) (kind, message string) {
	var wrappers map[string]json.RawMessage
	if json.Unmarshal(body, &wrappers) != nil {
		return "", regexp.MustCompile(`<[^>]*>`).ReplaceAllString(string(body), " ")
	}
	var inner struct{ Type, Message string }
	for _, raw := range wrappers {
		if json.Unmarshal(raw, &inner) == nil && inner.Message != "" {
			return inner.Type, inner.Message
		}
	}
	_ = json.Unmarshal(body, &inner) // A body of any other shape is not shown.
	return inner.Type, inner.Message
}

// redact removes echoed input: what follows a validation error's "Value:", and
// any run that is longer than an ID and could be user-data, a token or a secret.
func redact(message string) string {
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
