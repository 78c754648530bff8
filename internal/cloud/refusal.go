package cloud

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxRefusal is how much of an error's body is looked at.
	maxRefusal    = 1 << 20
	maxRetryAfter = 24 * time.Hour
)

// refusal is what an error reply says.
type refusal struct {
	status        int
	kind, message string
	retryAfter    time.Duration
}

func readRefusal(status int, header http.Header, body []byte) refusal {
	found := readFault(body[:min(len(body), maxRefusal)])
	wait := cmp.Or(header.Get("Retry-After"), strings.Trim(string(found.RetryAfter), `"`))
	return refusal{status: status, kind: found.Type, message: found.Message, retryAfter: retryAfter(wait, serverTime(header))}
}

// overQuota goes by the wording, since the status is 403, 409 or 413, by service.
func (r refusal) overQuota() bool {
	const wording = `(?i)quota.*(exceeded|has been met)|exceed.*quota|maximum (number )?of .*exceed|is over a limit`
	return r.status != http.StatusTooManyRequests && (r.kind == "OverQuota" || regexp.MustCompile(wording).MatchString(r.message))
}

// passing reports whether the same request may succeed later.
func (r refusal) passing() bool {
	// 413 with a time to wait is how older services say 429.
	busy := slices.Contains([]int{408, 429, 500, 502, 503, 504}, r.status) || r.status == http.StatusRequestEntityTooLarge && r.retryAfter > 0
	return busy && !r.overQuota()
}

// serverTime is what a date in the reply is measured from, since this machine's clock may differ.
func serverTime(header http.Header) time.Time {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

// retryAfter reads seconds or a date. Anything else is no pause.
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
