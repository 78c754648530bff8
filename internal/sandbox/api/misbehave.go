package api

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"
)

// serveWithFault handles a request as a kind of fault has it. With no kind, all goes well.
func (c *Cloud) serveWithFault(w http.ResponseWriter, r *http.Request, kind string, delay time.Duration) {
	switch kind {
	case Fault429:
		tooManyRequests(w, delay)
	case Fault500:
		proxyError(w, http.StatusInternalServerError)
	case Fault503:
		proxyError(w, http.StatusServiceUnavailable)
	case FaultReset:
		cut(w)
	case FaultLostReply:
		c.mux.ServeHTTP(newRecorder(), r)
		cut(w)
	case FaultExpiredToken:
		c.keystone.Expire(r.Header.Get(tokenHeader))
		c.mux.ServeHTTP(w, r)
	case FaultSlow:
		select {
		case <-time.After(delay):
			c.mux.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	default:
		c.mux.ServeHTTP(w, r)
	}
}

func tooManyRequests(w http.ResponseWriter, retryAfter time.Duration) {
	w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter/time.Second)))
	proxyError(w, http.StatusTooManyRequests)
}

// proxyError answers as the proxy in front of a service does: in HTML, and with no request ID.
func proxyError(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<html><body><h1>%d %s</h1></body></html>\n", status, http.StatusText(status))
}

// cut resets the connection.
func cut(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler) // The server's own way to drop a request.
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // Without it the connection is closed, not reset, which will do.
	}
	conn.Close()
}

// recorder keeps a reply that goes to no client.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func newRecorder() *recorder { return &recorder{header: http.Header{}, status: http.StatusOK} }

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
