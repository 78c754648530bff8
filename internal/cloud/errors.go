package cloud

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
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

// APIError is a service's error response, with any secret removed.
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

// Explain classifies an error from gophercloud and makes it safe to show. Every
// such error must pass through it, because the raw one holds the response body,
// in which Nova echoes user-data. Other errors are returned unchanged.
func Explain(err error) error {
	var (
		response  gophercloud.ErrUnexpectedResponseCode
		transport *url.Error
	)
	switch {
	case err == nil, errors.As(err, new(*failure.Error)), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, &response):
		return explainResponse(response)
	case tlsFix(err) != "":
		return failure.New(failure.Failed, "%w", err).WithCode(failure.CodeCloudUnreachable).WithFix("%s", tlsFix(err))
	case errors.As(err, &transport) && transport.Timeout():
		return failure.New(failure.Transient, "%s did not answer in time", transport.URL).WithCode(failure.CodeCloudUnreachable).WithFix(checkNetwork)
	case errors.As(err, &transport), errors.As(err, new(net.Error)), errors.Is(err, io.ErrUnexpectedEOF):
		return failure.New(failure.Transient, "%w", err).WithCode(failure.CodeCloudUnreachable).WithFix(checkNetwork)
	}
	return err
}

const checkNetwork = "Check that this machine can reach the cloud (VPN, proxy, firewall), then run the same command again."

// tlsFix is the advice for a handshake that cannot succeed, and is empty for any other error.
func tlsFix(err error) string {
	var operation *net.OpError
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "Set cacert in clouds.yaml to the file of your cloud's CA certificate."
	case errors.As(err, new(tls.RecordHeaderError)), errors.Is(err, http.ErrSchemeMismatch):
		return "That port does not speak TLS. Check the address's scheme and port."
	case errors.As(err, &operation) && operation.Op == "remote error" && strings.Contains(operation.Error(), "certificate"):
		return "Set cert and key in clouds.yaml to a client certificate that the cloud accepts."
	}
	return ""
}

// apiError returns the error response behind an error, or an empty one if there is none.
func apiError(err error) *APIError {
	api, _ := errors.AsType[*APIError](Explain(err))
	return cmp.Or(api, &APIError{})
}

// Rejected reports whether Keystone or an identity provider rejected a login's secret.
func Rejected(err error) bool {
	return Status(err) == http.StatusUnauthorized || apiError(err).Type == "invalid_grant"
}

// Status returns the HTTP status behind an error, or 0 if there is none.
func Status(err error) int { return apiError(err).Status }

func explainResponse(r gophercloud.ErrUnexpectedResponseCode) error {
	api := &APIError{Method: r.Method, Path: r.URL, Status: r.Actual, RequestID: requestID(r.ResponseHeader)}
	if u, err := url.Parse(r.URL); err == nil {
		api.Path = u.Path
	}
	parsed := readErrorResponse(r.Actual, r.ResponseHeader, r.Body)
	api.Type, api.Message = parsed.kind, cmp.Or(withoutEchoes(parsed.message), http.StatusText(r.Actual))

	explained := &failure.Error{Err: api, Code: failure.CodeCloudError}
	if api.Status == http.StatusUnauthorized {
		explained.Code = failure.CodeLoginFailed
	}
	switch {
	case parsed.overQuota():
		explained.Code = failure.CodeQuotaExceeded
		explained.Fix = "Free some quota or ask for more, then run the same command again."
	case parsed.transient(), api.Status == http.StatusConflict && api.Method == http.MethodDelete && strings.Contains(api.Type, "InUse"):
		explained.Class, explained.RetryAfter = failure.Transient, parsed.retryAfter
	case api.lacksOwnRole():
		explained.Fix = "Keystone delegates only roles that it has on record for the user, and a federated (SSO) user's may last only " +
			"as long as a login. Ask the cloud's operator to assign you the roles directly, or set identity.mode to supplied or none."
	case strings.Contains(api.Path, "/OS-TRUST/trusts") && strings.Contains(parsed.message, "'description' was unexpected"):
		explained.Fix = "Keystone 27.0.0 and 28.0.0 store a trust that has a description, and then cannot show or list it. Set identity.mode to " +
			"application-credential, and ask the cloud's operator to delete your trusts that have a description, or to update Keystone."
	case api.Method == http.MethodPost && strings.HasSuffix(api.Path, "/application_credentials") &&
		(api.Status == http.StatusForbidden || api.Status == http.StatusNotFound):
		explained.Fix = "This cloud does not let this login create application credentials. Set identity.mode to trust, supplied or none."
	case api.Status == http.StatusUnauthorized:
		explained.Fix = "The login has expired, or it is an application credential whose access rules do not allow that. Use another login."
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
	message = strings.Join(strings.Fields(regexp.MustCompile(`[A-Za-z0-9+/=_]{48,}`).ReplaceAllString(message, "[redacted]")), " ")
	if text := []rune(message); len(text) > longest {
		return string(text[:longest]) + "…"
	}
	return message
}

const (
	// maxErrorBody is how much of an error response is parsed.
	maxErrorBody  = 1 << 20
	maxRetryAfter = 24 * time.Hour
)

// errorResponse is the parsed content of an error response.
type errorResponse struct {
	status        int
	kind, message string
	retryAfter    time.Duration
}

func readErrorResponse(status int, header http.Header, body []byte) errorResponse {
	found := readFault(body[:min(len(body), maxErrorBody)])
	wait := cmp.Or(header.Get("Retry-After"), strings.Trim(string(found.RetryAfter), `"`))
	return errorResponse{status: status, kind: found.Type, message: found.Message, retryAfter: retryAfter(wait, serverTime(header))}
}

// overQuota matches the message, because the status is 403, 409 or 413, depending on the service.
func (r errorResponse) overQuota() bool {
	const wording = `(?i)quota.*(exceeded|has been met)|exceed.*quota|maximum (number )?of .*exceed|is over a limit`
	return r.status != http.StatusTooManyRequests && (r.kind == "OverQuota" || regexp.MustCompile(wording).MatchString(r.message))
}

// transient reports whether the same request may succeed later.
func (r errorResponse) transient() bool {
	// Older services signal a rate limit with 413 and a time to wait.
	busy := slices.Contains([]int{408, 429, 500, 502, 503, 504}, r.status) || r.status == http.StatusRequestEntityTooLarge && r.retryAfter > 0
	return busy && !r.overQuota()
}

// serverTime returns the server's clock, against which dates in the response are measured. This machine's clock may differ.
func serverTime(header http.Header) time.Time {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

// retryAfter parses a number of seconds or a date. Anything else means no pause.
func retryAfter(text string, now time.Time) time.Duration {
	text = strings.TrimSpace(text)
	if seconds, err := strconv.ParseFloat(text, 64); (err == nil || errors.Is(err, strconv.ErrRange)) && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	at, err := http.ParseTime(text)
	if err != nil {
		at, _ = time.Parse(time.RFC3339, text) // The zero time is in the past.
	}
	return min(max(at.Sub(now), 0), maxRetryAfter)
}

type fault struct {
	Type, Message string
	RetryAfter    json.RawMessage
}

// readFault finds the message, which most services wrap in a key of their own.
// JSON of any other shape is not shown.
func readFault(body []byte) fault {
	if !json.Valid(body) {
		return fault{Message: regexp.MustCompile(`<[^>]*>`).ReplaceAllString(string(body), " ")}
	}
	var wrappers map[string]json.RawMessage
	_ = json.Unmarshal(body, &wrappers)
	for _, key := range slices.Sorted(maps.Keys(wrappers)) {
		var inner fault
		if _ = json.Unmarshal(wrappers[key], &inner); inner.Message != "" || inner.RetryAfter != nil {
			return inner
		}
	}
	var flat struct {
		fault
		Octavia     string `json:"faultstring"`
		OAuth       string `json:"error"`
		Description string `json:"error_description"`
	}
	_ = json.Unmarshal(body, &flat)
	flat.Type, flat.Message = cmp.Or(flat.Type, flat.OAuth), cmp.Or(flat.Message, flat.Octavia, flat.Description, flat.OAuth)
	return flat.fault
}
