// Package figures collects what benchmarks measure, and reports medians and their ratios.
package figures

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Set holds the samples of each figure, by a name with no spaces.
type Set map[string][]float64

// Add records a sample.
func (s Set) Add(name string, sample float64) { s[name] = append(s[name], sample) }

// Median is the middle of a figure's samples.
func (s Set) Median(name string) float64 {
	sorted := slices.Sorted(slices.Values(s[name]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Report gives the median of each figure as a metric, and logs the ranges.
func (s Set) Report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	var ranges strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s)) {
		b.ReportMetric(s.Median(name), name)
		if low, high := slices.Min(s[name]), slices.Max(s[name]); low != high {
			fmt.Fprintf(&ranges, " %s %.4g-%.4g;", name, low, high)
		}
	}
	if ranges.Len() > 0 {
		b.Log("ranges:", ranges.String())
	}
}

// Ratio gives one median over another as a metric.
func (s Set) Ratio(b *testing.B, name, over string) {
	b.ReportMetric(s.Median(name)/s.Median(over), name+"/"+over)
}

// Requests records the requests that HTTP handlers receive.
type Requests struct {
	mu   sync.Mutex
	seen []string
}

// Around returns a handler that records each request's method and path.
func (r *Requests) Around(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.seen = append(r.seen, request.Method+" "+request.URL.Path)
		r.mu.Unlock()
		next.ServeHTTP(w, request)
	})
}

// Take returns the requests since the last call.
func (r *Requests) Take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.seen
	r.seen = nil
	return seen
}
