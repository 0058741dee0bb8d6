package tflite

import "github.com/memstat/memstat/internal/graph"

// A Window is how a convolution or a pool moves along one spatial axis. With 3 taps, a stride of 2 and SAME padding,
// an input of 6 gives 3 outputs, and the padding of 1 comes after it:
//
//	input     0 1 2 3 4 5 .
//	outputs   0 0 0   2 2 2
//	              1 1 1
//
// For a transposed convolution, the window moves over the output.
type Window struct {
	Taps, Stride, Dilation int64 // as the file has them, so perhaps not positive
	Same                   bool  // the padding is SAME, not VALID
}

// Windows returns a window for each spatial axis of a convolution or a pool, the height before the width.
// It returns none for any other operator.
func (n Node) Windows() []Window {
	strides := graph.Attr[[]int64](n.Node, "strides", nil)
	dilations := graph.Attr[[]int64](n.Node, "dilations", nil)
	pool := graph.Attr[[]int64](n.Node, "kernel_shape", nil)
	windows := make([]Window, len(strides))
	for axis, stride := range strides {
		w := Window{Stride: stride, Dilation: 1, Same: graph.Attr(n.Node, "auto_pad", "") != "VALID"}
		switch {
		case axis < len(pool):
			w.Taps = pool[axis]
		case n.Is(Conv3D, Conv3DTranspose): // their filters have both channels last
			w.Taps = n.In(1).Size(axis)
		default:
			w.Taps = n.In(1).Size(1 + axis)
		}
		if axis < len(dilations) {
			w.Dilation = dilations[axis]
		}
		windows[axis] = w
	}
	return windows
}

// Valid reports whether the taps, the stride and the dilation are positive.
func (w Window) Valid() bool { return min(w.Taps, w.Stride, w.Dilation) > 0 }

// Span returns the length from the first tap to the last.
func (w Window) Span() int64 { return (w.Taps-1)*w.Dilation + 1 }

// Outputs returns the number of positions that the window takes on an input of the given size.
func (w Window) Outputs(in int64) int64 {
	if w.Stride < 1 {
		return 0
	}
	if !w.Same {
		in -= w.Span() - 1
	}
	return max(in+w.Stride-1, 0) / w.Stride
}

// Padding returns the padding before and after an input of the given size. As in the runtimes'
// ComputePaddingHeightWidth, it does not depend on the shape that the file stores for the output.
func (w Window) Padding(in int64) (before, after int64) {
	total := max((w.Outputs(in)-1)*w.Stride+w.Span()-in, 0)
	return total / 2, total - total/2
}
