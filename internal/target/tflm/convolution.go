package tflm

import "github.com/memstat/memstat/internal/graph/tflite"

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
		batch:       o.In(0).Size(0),
		height:      extentOf(o, 0),
		width:       extentOf(o, 1),
		inChannels:  o.In(0).Size(3),
		outChannels: o.Out(0).Size(3),
		filterDepth: o.In(1).Size(3),
	}
}

func extentOf(o operands, axis int) extent {
	w := tflite.Window{Taps: 1, Stride: 1, Dilation: 1}
	if windows := o.Windows(); axis < len(windows) && windows[axis].Valid() { // else the model does not load
		w = windows[axis]
	}
	e := extent{
		in: o.In(0).Size(1 + axis), out: o.Out(0).Size(1 + axis),
		filter: w.Taps, stride: w.Stride, dilation: w.Dilation,
	}
	e.pad, _ = w.Padding(e.in)
	return e
}

func (c convolution) isPadded() bool  { return c.height.pad != 0 || c.width.pad != 0 }
func (c convolution) isStrided() bool { return c.height.stride != 1 || c.width.stride != 1 }
func (c convolution) isDilated() bool { return c.height.dilation != 1 || c.width.dilation != 1 }

// isSquare reports whether the filter is n by n.
func (c convolution) isSquare(n int64) bool { return c.height.filter == n && c.width.filter == n }

// taps returns the number of pixels that the filter covers.
func (c convolution) taps() int64 { return c.height.filter * c.width.filter }
