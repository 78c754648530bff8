package cloud

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"example.com/kcl/internal/failure"
)

const (
	// silenceLimit is how long a request may go with no byte sent or received.
	silenceLimit = 2 * time.Minute
	// A login is what finds out that an address is wrong, so it waits less.
	loginSilenceLimit = 15 * time.Second
	// Glance answers an upload only once its store has all of it.
	uploadSilenceLimit = 10 * time.Minute
	maxReply           = 64 << 20
)

// stallTransport ends a request that makes no progress, however long the whole
// takes. It reads each reply to its end, so that one that breaks off is an error
// of the round trip, which can be retried. Only downloads are streamed.
type stallTransport struct {
	limit func(*http.Request) time.Duration
	next  http.RoundTripper
}

func allowedSilence(request *http.Request) time.Duration {
	switch {
	case isLogin(request.Context()):
		return loginSilenceLimit
	case isImageData(request.Header):
		return uploadSilenceLimit
	}
	return silenceLimit
}

func isImageData(h http.Header) bool { return h.Get("Content-Type") == "application/octet-stream" }

type streamKey struct{}

// Streaming marks requests whose replies may be of any size and type, and are read as they come.
func Streaming(ctx context.Context) context.Context { return context.WithValue(ctx, streamKey{}, true) }

type stallError time.Duration

func (e stallError) Error() string { return fmt.Sprintf("no progress for %s", time.Duration(e)) }
func (stallError) Timeout() bool   { return true }

func (t stallTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	limit := t.limit(request)
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(limit, func() { cancel(stallError(limit)) })
	progress, finish := func() { timer.Reset(limit) }, func() { timer.Stop(); cancel(nil) }

	request = request.WithContext(ctx)
	if hasBody(request) {
		request.Body = watchedBody{request.Body, progress, func() {}}
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		progress()
		response.Body = watchedBody{response.Body, progress, finish}
		if (ctx.Value(streamKey{}) != nil || isImageData(response.Header)) && response.StatusCode < http.StatusBadRequest {
			return response, nil
		}
		err = readWhole(response)
	}
	finish()
	if stalled, ok := context.Cause(ctx).(stallError); ok && err != nil { //nolint:errorlint // It is this function's own value.
		return nil, stalled
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

func hasBody(request *http.Request) bool { return request.Body != nil && request.Body != http.NoBody }

type watchedBody struct {
	io.ReadCloser
	progress, closed func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.progress()
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}

// readWhole replaces a reply's body with a copy in memory.
func readWhole(response *http.Response) error {
	defer response.Body.Close()
	tooLarge := failure.New(failure.Failed, "%s sent a reply larger than the limit of 64 MiB", response.Request.URL.Host).
		WithFix("Check that this is the address of an OpenStack service.")
	if response.ContentLength > maxReply && response.Request.Method != http.MethodHead {
		return tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if len(data) > maxReply {
		return tooLarge
	}
	setBody(response, data)
	return err
}

func setBody(response *http.Response, data []byte) {
	response.Body = io.NopCloser(bytes.NewReader(data))
}

// peek returns the body of a reply that is in memory, and leaves it to be read again.
func peek(response *http.Response) []byte {
	data, _ := io.ReadAll(response.Body) // Memory does not fail.
	setBody(response, data)
	return data
}
