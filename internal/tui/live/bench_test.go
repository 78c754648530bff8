package live

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	uv "github.com/charmbracelet/ultraviolet"

	"example.com/kcl/internal/node"
)

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkFrame is a run of 500 nodes that write 50,000 lines a second, on a
// screen of 200 by 60. A frame takes in its share of the lines, draws the view,
// and turns that into cells as the renderer does. heap-growth is the live heap
// at the end, over that after the first 30 seconds' lines.
func BenchmarkFrame(b *testing.B) {
	const nodes, perFrame = 500, int(50_000 * frameEvery / time.Second)
	for name, keys := range map[string][]string{"merged": nil, "filter-that-matches-nothing": {"/", "absent", "enter"}} {
		b.Run(name, func(b *testing.B) {
			s := first(midRun(nodes, 200, 60)).typed(keys...)
			cells, names, sent := uv.NewScreenBuffer(200, 60), s.journal.Nodes(), 0
			frame := func() time.Duration {
				for range perFrame {
					sent++
					s.journal.Receive(node.Entry{
						Node: names[sent%nodes].Name, Source: "kubelet", Priority: 6,
						Message: fmt.Sprintf(`I0102 10:00:00.000000 1 reconciler.go:251] "Volume is attached" pod="kube-system/coredns-%d" node=%d`, sent, sent%nodes),
					})
				}
				start := time.Now()
				s.Update(tick(at(20)))
				uv.NewStyledString(s.View().Content).Draw(cells, cells.Bounds())
				return time.Since(start)
			}
			for range 30 * time.Second / frameEvery {
				frame()
			}
			before := liveHeap()
			var took []time.Duration
			for b.Loop() {
				took = append(took, frame())
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms/frame")
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms/frame")
			growth := liveHeap() / before
			if b.ReportMetric(growth, "heap-growth"); growth > 1.2 {
				b.Errorf("the heap has grown by a factor of %.2f", growth)
			}
			b.ReportMetric(before/1e6, "heap-MB")
			if strings.Contains(s.text(), "dropped") {
				b.Error("lines were dropped")
			}
		})
	}
}
