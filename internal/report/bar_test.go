package report

import "testing"

func TestBarsKeepTheirWidth(t *testing.T) {
	for _, c := range []struct {
		used, needed, total int64
		want                string
	}{
		{0, 0, 0, "----"}, {5, 0, 0, "----"}, {-50, 0, 100, "----"}, {99, 0, 100, "###-"}, {100, 0, 100, "####"}, {300, 0, 100, "####"},
		{50, 1, 100, "##+-"}, {100, 30, 100, "##++"}, {32 << 30, 0, 64 << 30, "##--"},
	} {
		got := Bar(4, c.total, Segment{Cell: "-"}, Segment{Amount: c.used, Cell: "#"}, Segment{Amount: c.needed, Cell: "+", RoundUp: true})
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
