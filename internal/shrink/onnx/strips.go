package onnx

import (
	"math"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/sat"
)

// Convolutions do the same at every place, so they can run unchanged on a strip of the image. Only the rows near
// the strip's ends are spoiled, by padding where the image goes on. Those are the halo, and are cropped.
//
// A unit is the least shift that moves every tensor of the region by whole rows, and a tensor's step is its rows in
// a unit. Every strip is the image less the same number of units, the slack: some taken from the top, and the rest from
// the bottom. So all strips have one size, which leaves the same remainders as the image's in every division
// by a stride. Padding that depends on the size, such as SAME or a U-Net's, is then the same for a strip.
//
// With 10 units, 3 kept in each trip and a halo of 1, the slack is 5. Rows that are kept are #:
//
//	trip 0   ###..
//	trip 1     .###.
//	trip 2        .###.
//	trip 3        ....#

// geometry is what a region with windows needs of each strip.
type geometry struct {
	above, below int64 // the halo, in units
	// guards are the cuts that might prove to have one row for all, and must then not be cut.
	guards []cut
}

// commonStep is the exit's step until the region is known. It divides by any product of strides that models have.
const commonStep = 1 << 16 * 81 * 25 * 7

// maxHalo is far more rows than any network sees, and keeps the arithmetic from overflowing.
const maxHalo = 1 << 20

func throughWindow(read operand) bool {
	return read.Access == ops.Windowed || read.Access == ops.Spread
}

// stepBefore returns the step of a window's input, given that of its output.
func stepBefore(need ops.Need, step int64) (int64, bool) {
	w := need.Window
	switch {
	case step == 0 || max(w.Kernel, w.Stride, w.Dilation) > math.MaxInt16:
		return 0, false
	case need.Access == ops.Windowed:
		return step * w.Stride, step <= commonStep<<8
	}
	// With gaps between the windows, a strip's rows might come from no input at all.
	return step / w.Stride, step%w.Stride == 0 && extent(w) >= w.Stride
}

func extent(w ops.Window) int64 { return (w.Kernel-1)*w.Dilation + 1 }

// spoiled counts the rows at each end of a strip that may differ from the image's.
type spoiled struct{ top, bottom int64 }

// geometryOf makes r's steps as small as they can be, and finds its halo. It is nil if r has no window, or no bounded halo.
func (m *model) geometryOf(r *region) *geometry {
	var unit int64
	for _, n := range r.nodes {
		unit = sat.GCD(unit, r.members[n].cut.step)
		for _, read := range r.members[n].inputs {
			unit = sat.GCD(unit, read.cut.step)
		}
	}
	for _, n := range r.nodes {
		joined := r.members[n]
		joined.cut.step /= unit
		for i := range joined.inputs {
			joined.inputs[i].cut.step /= unit
		}
		r.members[n] = joined
	}

	// Follow the spoiled rows forwards. A source has none.
	g := &geometry{}
	windows := false
	ends := map[*graph.Node]spoiled{}
	for _, n := range r.nodes {
		var worst spoiled
		for i, read := range r.members[n].inputs {
			var s spoiled
			if read.cut == whole {
				continue
			} else if r.makes(n.Inputs[i], read) {
				s = ends[n.Inputs[i].Producer]
			}
			if throughWindow(read) {
				windows = true
				s = s.through(read.Need, graph.Attr(n, "ceil_mode", int64(0)) != 0)
			} else if read.cut.length != r.members[n].cut.length {
				g.guards = append(g.guards, read.cut)
			}
			worst = spoiled{max(worst.top, s.top), max(worst.bottom, s.bottom)}
		}
		if max(worst.top, worst.bottom) > maxHalo {
			return nil
		}
		ends[n] = worst
	}
	if !windows {
		return nil
	}
	atExit, step := ends[r.exits[0].Producer], r.exitCut().step
	g.above, g.below = ceilDiv(atExit.top, step), ceilDiv(atExit.bottom, step)
	return g
}

// through returns what is spoiled of a window's output. Where a size is not known, it takes the worst.
func (s spoiled) through(need ops.Need, roundsUp bool) spoiled {
	w := need.Window
	bounds := func(e dim.Expr) dim.Range {
		r := e.Narrowed()
		return dim.Range{Lo: max(r.Lo, -math.MaxInt32), Hi: min(r.Hi, math.MaxInt32)}
	}
	before := bounds(w.Before)
	if need.Access == ops.Spread {
		// The last spoiled or missing input at the top reaches so far down, and the first at the bottom so far up.
		past := bounds(w.Out.Sub(w.In.Times(w.Stride)).Add(w.Before))
		return spoiled{(s.top-1)*w.Stride + extent(w) - before.Lo, s.bottom*w.Stride + past.Hi}
	}
	// An output is spoiled if its window touches a spoiled row or the padding.
	past := bounds(w.Out.Plus(-1).Times(w.Stride).Plus(extent(w)).Sub(w.In).Sub(w.Before)).Hi
	if roundsUp && past == math.MaxInt32 {
		past = extent(w) - 1 // a pool that rounds up has no simple formula, but its last window starts before the end
	}
	return spoiled{ceilDiv(max(s.top+before.Hi, 0), w.Stride), ceilDiv(max(s.bottom+past, 0), w.Stride)}
}

// slack returns how many units each strip lacks of the image, for an exit of some length.
func (r *region) slack(length dim.Expr) dim.Expr {
	return dim.Max(length.Div(dim.Of(r.exitCut().step)).Plus(-r.chunk-r.strips.above-r.strips.below), dim.Zero)
}

// ceilDiv divides a size, and rounds up.
func ceilDiv(a, b int64) int64 { return a/b + min(a%b, 1) }
