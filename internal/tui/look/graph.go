package look

import (
	"math"
	"strings"
)

// Graph draws shares from 0 to 1 as columns of blocks, with the latest on the right. A share that is not a number leaves a gap.
func Graph(shares []float64, width, height int) []string {
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	steps := len(blocks) - 1
	shares = shares[max(len(shares)-width, 0):]
	rows := make([]string, height)
	for y := range rows {
		row := []rune(strings.Repeat(" ", width))
		for x, share := range shares {
			if !math.IsNaN(share) {
				// Even a share of 0 has a baseline, which tells it from a gap.
				level := max(int(math.Round(share*float64(height*steps))), 1) - (height-1-y)*steps
				row[width-len(shares)+x] = blocks[min(max(level, 0), steps)]
			}
		}
		rows[y] = string(row)
	}
	return rows
}
