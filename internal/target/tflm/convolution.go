package tflm

import (
	"math"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
)

// A convolution holds the numbers from which the kernel libraries choose a routine, and size its scratch.
type convolution struct {
	batch       int64
	height      extent
	width       extent
	inChannels  int64
	outChannels int64
	filterDepth int64 // the filter's last dimension
}

// An extent is one spatial axis of a convolution.
type extent struct {
	in, out, filter  int64
	stride, dilation int64
	pad              int64 // before the input
}

func convolutionOf(o operands) convolution {
	return convolution{
		batch:       fixedSize(o.in(0), 0),
		height:      extentOf(o, 0),
		width:       extentOf(o, 1),
		inChannels:  fixedSize(o.in(0), 3),
		outChannels: fixedSize(o.out(), 3),
		filterDepth: fixedSize(o.in(1), 3),
	}
}

// fixedSize returns a dimension as the runtime's int holds it. The program then serves only sizes that agree.
func fixedSize(v *graph.Value, axis int) int64 {
	n, _ := sizeAlong(v, axis).Most().Int()
	return min(n, math.MaxInt32)
}

func extentOf(o operands, axis int) extent {
	step := func(attribute string) int64 {
		if steps := graph.Attr[[]int64](o.Node, attribute, nil); axis < len(steps) {
			return max(steps[axis], 1)
		}
		return 1
	}
	e := extent{
		in:       fixedSize(o.in(0), 1+axis),
		out:      fixedSize(o.out(), 1+axis),
		filter:   fixedSize(o.in(1), 1+axis),
		stride:   step("strides"),
		dilation: step("dilations"),
	}
	if graph.Attr(o.Node, "auto_pad", "") != "VALID" {
		// As ComputePaddingHeightWidth does, it goes by the input's size and not by the stored output's.
		lastStart := target.RoundUp(e.in, e.stride) - e.stride
		reach := (e.filter-1)*e.dilation + 1
		e.pad = max(lastStart+reach-e.in, 0) / 2
	}
	return e
}

func (c convolution) isPadded() bool  { return c.height.pad != 0 || c.width.pad != 0 }
func (c convolution) isStrided() bool { return c.height.stride != 1 || c.width.stride != 1 }
func (c convolution) isDilated() bool { return c.height.dilation != 1 || c.width.dilation != 1 }

// isSquare reports whether the filter is n by n.
func (c convolution) isSquare(n int64) bool { return c.height.filter == n && c.width.filter == n }

// taps returns the number of pixels that the filter covers.
func (c convolution) taps() int64 { return c.height.filter * c.width.filter }
