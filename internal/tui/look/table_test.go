package look

import (
	"math"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
)

func TestATableDropsWholeColumnsAndWrapsProseIntoSpareRows(t *testing.T) {
	table := Table{
		Columns: []Column{{Title: "NAME"}, {Title: "POOL", Drop: 1}, {Title: "N", Right: true}, {Title: "WHY", Prose: true}},
		Rows:    [][]Cell{{{Text: "a"}, {Text: "control-plane"}, {Text: "12"}, {Text: "one two three four five six seven eight"}}, {{Text: "b"}, {}, {Text: "3"}, {Text: "ok"}}},
	}
	for _, c := range []struct {
		width, height int
		want          string
	}{
		{70, 3, "NAME  POOL            N  WHY|a     control-plane  12  one two three four five six seven eight|b                     3  ok"},
		{40, 4, "NAME   N  WHY|a     12  one two three four five six|          seven eight|b      3  ok"},
		{40, 3, "NAME   N  WHY|a     12  one two three four five six s…|b      3  ok"},
	} {
		var lines []string
		for _, line := range table.Draw(NewTheme(true), c.width, c.height, 0) {
			lines = append(lines, strings.TrimRight(ansi.Strip(line), " "))
		}
		if got := strings.Join(lines, "|"); got != c.want {
			t.Errorf("%dx%d:\n got %s\nwant %s", c.width, c.height, got, c.want)
		}
	}
	if height := table.Height(40, 100); height != 4 {
		t.Errorf("the height is %d", height)
	}
}

func TestAGraphTellsZeroFromAGap(t *testing.T) {
	if got := strings.Join(Graph([]float64{0, math.NaN(), 0.5, 0.75, 1}, 6, 2), "|"); got != "    ▄█| ▁ ███" {
		t.Errorf("%q", got)
	}
}
