//go:build linux

package fabric

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/compute"
)

// probe is what one member is asked, and where.
type probe struct {
	compute.Monitor
	address netip.AddrPort
}

// watch is a monitor's view of one member.
type watch struct {
	probe
	end     context.CancelFunc
	healthy bool
	// against counts the latest probes that disagree with healthy.
	against int
}

func (b *balancer) healthy(memberID string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := b.watches[memberID]
	return w != nil && w.healthy
}

func (b *balancer) updateWatches() {
	wanted := map[string]probe{}
	for _, l := range b.Listeners {
		for _, m := range l.Members {
			if l.Monitor != (compute.Monitor{}) {
				wanted[m.ID] = probe{l.Monitor, m.Probed}
			}
		}
	}
	for id, w := range b.watches {
		if wanted[id] != w.probe {
			w.end()
			delete(b.watches, id)
		}
	}
	for id, p := range wanted {
		if b.watches[id] == nil {
			b.watches[id] = b.startWatch(p)
		}
	}
}

// startWatch takes a new member to be healthy. HAProxy needs only one failure to think otherwise.
func (b *balancer) startWatch(p probe) *watch {
	ctx, end := context.WithCancel(b.life)
	w := &watch{probe: p, end: end, healthy: true}
	if b.Proxy {
		w.against = p.Fall - 1
	}
	b.tasks.Go(func() {
		for ctx.Err() == nil {
			b.record(w, b.passes(ctx, p))
			select {
			case <-ctx.Done():
			case <-time.After(p.Delay):
			}
		}
	})
	return w
}

func (b *balancer) record(w *watch, passed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w.against++
	if passed == w.healthy {
		w.against = 0
	} else if passed && w.against >= w.Rise || !passed && w.against >= w.Fall {
		w.healthy, w.against = passed, 0
	}
	_ = b.loadRules(b.life) // After a failure the next probe tries again.
}

func (b *balancer) passes(ctx context.Context, p probe) bool {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	raw, err := b.dial(ctx, p.address, p.Timeout)
	if err != nil {
		return false
	}
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn := raw
	switch p.Scheme {
	case "":
		return true
	case "https":
		conn = tls.Client(raw, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // Octavia's monitors check no certificate.
	}
	if _, err := fmt.Fprintf(conn, "%s %s HTTP/1.0\r\n\r\n", p.Method, p.Path); err != nil {
		return false
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: p.Method})
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return isExpected(response.StatusCode, p.Codes)
}

func isExpected(status int, codes string) bool {
	for part := range strings.SplitSeq(strings.ReplaceAll(codes, " ", ""), ",") {
		bounds := strings.Split(part, "-")
		least, _ := strconv.Atoi(bounds[0]) // What is no number matches nothing.
		most, _ := strconv.Atoi(bounds[len(bounds)-1])
		if least <= status && status <= most {
			return true
		}
	}
	return false
}
