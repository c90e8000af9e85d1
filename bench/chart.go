package main

import (
	"fmt"
	"math"
	"strings"
)

// chart draws each workload's ratio as a bar from Java's 1x, on a scale of doublings, with a tick
// at its target.
func (r *results) chart() string {
	const width, left, right, top, rowHeight = 640, 150, 50, 46, 24
	var rows []workload
	lowest, highest := 0.0, 1.0
	for _, w := range workloads {
		if p := r.Workloads[w.name]; p.complete() {
			rows = append(rows, w)
			lowest, highest = min(lowest, math.Floor(math.Log2(ratio(p)))), max(highest, math.Ceil(math.Log2(max(ratio(p), w.target))))
		}
	}
	x := func(ratio float64) float64 {
		return left + (math.Log2(ratio)-lowest)/(highest-lowest)*(width-left-right)
	}
	bottom := top + rowHeight*len(rows)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#222">`, width, bottom+28)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="12" y="20" font-size="14" font-weight="bold">Records per CPU-second, Freshet over Java Kafka Streams</text>`)
	draw(`<text x="12" y="36" fill="#666">Logarithmic scale. The dark tick is the target.</text>`)
	for power := lowest; power <= highest; power++ {
		at := math.Exp2(power)
		draw(`<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#666">%gx</text>`, x(at), top, bottom, bottom+16, at)
	}
	for i, w := range rows {
		y, value := top+i*rowHeight, ratio(r.Workloads[w.name])
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+16, w.name)
		draw(`<path d="M%.0f %dH%.0f" stroke="#3b8bc4" stroke-width="14"/>`, x(1), y+12, x(value))
		draw(`<path d="M%.0f %dv20" stroke="#222" stroke-width="2"/>`, x(w.target), y+2)
		draw(`<text x="%.0f" y="%d">%.1fx</text>`, x(max(value, w.target))+6, y+16, value)
	}
	draw(`</svg>`)
	return svg.String()
}
