package litert

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// wordBytes is the size of an int32 or a float32, which most temporaries hold.
const wordBytes = 4

// bytesOf returns a tensor's size in LiteRT, where a handle to a variable is an int32.
func bytesOf(v *graph.Value) dim.Expr {
	switch v.Type {
	case graph.Undefined:
		return dim.Zero
	case graph.Resource:
		return dim.Of(wordBytes)
	}
	return dim.Max(v.Bytes(), dim.Zero)
}

// packedBytes returns the size of some elements, or 0 for a type that has no fixed size.
func packedBytes(t graph.DType, count dim.Expr) dim.Expr {
	if t.Bits() <= 0 {
		return dim.Zero
	}
	return t.Bytes(count)
}

// rows returns how many vectors a tensor has along its last axis.
func rows(t tflite.Tensor) dim.Expr { return t.Dims()[:max(t.Rank()-1, 0)].Elements() }

// matrices returns how many matrices a tensor has along its last two axes.
func matrices(t tflite.Tensor) dim.Expr { return t.Dims()[:max(t.Rank()-2, 0)].Elements() }

// pixels returns the size of one image or volume of a batch, without its channels.
func pixels(t tflite.Tensor) dim.Expr {
	if t.Rank() < 2 {
		return dim.One
	}
	return t.Dims()[1 : t.Rank()-1].Elements()
}

func isFloat(t tflite.Tensor) bool { return t.Type == graph.Float32 || t.Type == graph.Float16 }

// isHybrid reports whether the kernel quantizes its float input on the fly, to suit its quantized weights.
func isHybrid(n tflite.Node, weights int) bool {
	w := n.In(weights)
	return n.In(0).Type == graph.Float32 && w.Present() && w.Type.Bits() <= 8
}

func isDilated(n tflite.Node) bool {
	return slices.ContainsFunc(n.Windows(), func(w tflite.Window) bool { return w.Dilation != 1 })
}

// groups returns how many groups of channels a CONV_2D convolves apart.
func groups(n tflite.Node) int64 { return max(n.In(0).Size(-1)/max(n.In(1).Size(-1), 1), 1) }

// patch returns how many weights a convolution has for each output channel.
func patch(n tflite.Node) dim.Expr {
	filter := n.In(1)
	if n.Is(tflite.Conv3D) {
		return rows(filter)
	}
	return pixels(filter).Mul(filter.Dim(-1))
}
