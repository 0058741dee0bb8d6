package walk

import (
	"math"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A sampler appends the positions of the input that a position of the output reads, on one axis of an image.
type sampler func(positions []int64, out int64) []int64

// A sampling says what each pixel of an image is made from.
type sampling struct {
	rows, columns sampler
	reads         int64 // the most pixels for one
}

// A grouping says how a kernel takes the pixels of its output: a span at a time, and within it a piece at a time.
// It reads the input of a piece again and again while it writes that piece.
type grouping struct{ span, piece int64 }

var oneByOne = grouping{1, 1}

// pixelAfterPixel goes over batches, rows and columns.
func pixelAfterPixel(r *run, s sampling, g grouping) {
	in, out := dims(r.watched), dims(r.output)
	if !r.expect(product(out[:3]), s.reads+1) {
		return
	}
	var ys, xs []int64
	var pixel int64
	for batch := range out[0] {
		for outY := range out[1] {
			ys = s.rows(ys[:0], outY)
			for outX := range out[2] {
				xs = s.columns(xs[:0], outX)
				if done := pixel % g.span; done%g.piece == 0 {
					r.write(pixel*out[3], min(g.piece, g.span-done)*out[3])
				}
				pixel++
				for _, y := range ys {
					for _, x := range xs {
						r.read(r.watched, ((batch*in[1]+y)*in[2]+x)*in[3], in[3])
					}
				}
			}
		}
	}
}

func isImage(v *graph.Value) bool { return walkable(v) && len(v.Declared) == 4 }

func slide(r *run) bool { return slideInGroups(r, oneByOne) }

func slideInGroups(r *run, g grouping) bool {
	s, ok := windowSampling(r.Node, r.watched, r.output)
	if ok {
		pixelAfterPixel(r, s, g)
	}
	return ok
}

// filterOf returns the height and width of a pool's window, or of a convolution's filter.
func filterOf(n *graph.Node) []int64 {
	if filter := n.Input(1); filter != nil && len(filter.Declared) == 4 {
		return dims(filter)[1:3]
	}
	return graph.Attr[[]int64](n, "kernel_shape", nil)
}

// windowSampling moves a node's window over the image x, with the padding of
// ComputePaddingHeightWidth in kernels/padding.h. The image y has a pixel for each of its positions.
func windowSampling(n *graph.Node, x, y *graph.Value) (sampling, bool) {
	filter := filterOf(n)
	strides := graph.Attr[[]int64](n, "strides", nil)
	dilations := graph.Attr(n, "dilations", []int64{1, 1})
	if !isImage(x) || !isImage(y) || len(filter) != 2 || len(strides) != 2 || len(dilations) != 2 {
		return sampling{}, false
	}
	var samplers [2]sampler
	for i := range samplers {
		size, stride, dilation := dims(x)[1+i], strides[i], dilations[i]
		if filter[i] < 1 || stride < 1 || dilation < 1 {
			return sampling{}, false
		}
		effective := (filter[i]-1)*dilation + 1
		outSize := (size + stride - 1) / stride
		if graph.Attr(n, "auto_pad", "") == "VALID" {
			outSize = (size + stride - effective) / stride
		}
		if outSize != dims(y)[1+i] {
			return sampling{}, false
		}
		padding := max((outSize-1)*stride+effective-size, 0) / 2
		samplers[i] = func(positions []int64, out int64) []int64 {
			for tap := range filter[i] {
				if at := out*stride - padding + dilation*tap; at >= 0 && at < size {
					positions = append(positions, at)
				}
			}
			return positions
		}
	}
	return sampling{samplers[0], samplers[1], filter[0] * filter[1]}, true
}

// A resizing is one axis of a resize.
type resizing struct {
	in, out                 int64
	alignCorners, halfPixel bool
}

func resize(r *run) bool {
	s, ok := resizeSampling(r.Node)
	if ok {
		pixelAfterPixel(r, s, oneByOne)
	}
	return ok
}

// resizeSampling returns the sampling of either resize, whose pixels each read at most four others.
func resizeSampling(n *graph.Node) (sampling, bool) {
	const sizeInput = 3 // the reader leaves two gaps before it
	x, y, size := n.Input(0), n.Output(0), storedInts(n.Input(sizeInput))
	if len(size) != 2 || !isImage(x) || !isImage(y) {
		return sampling{}, false
	}
	var samplers [2]sampler
	for i := range samplers {
		axis := resizing{
			in:           dims(x)[1+i],
			out:          dims(y)[1+i],
			alignCorners: graph.Attr(n, "align_corners", int64(0)) != 0,
			halfPixel:    graph.Attr(n, "half_pixel_centers", int64(0)) != 0,
		}
		switch {
		case axis.out != int64(size[i]):
			return sampling{}, false
		case operator(n) == tflite.ResizeNearestNeighbor:
			samplers[i] = axis.nearest
		case x.Type.IsFloat():
			samplers[i] = axis.floatNeighbours
		default:
			samplers[i] = axis.integerNeighbours
		}
	}
	return sampling{samplers[0], samplers[1], 4}, true
}

// ratio returns the scale as a fraction.
func (a resizing) ratio() (in, out int64) {
	if a.alignCorners && a.out > 1 {
		return a.in - 1, a.out - 1
	}
	return a.in, a.out
}

// scaled returns where the centre or the corner of an output pixel lies in the input, in the kernels' float32.
func (a resizing) scaled(position int64) float32 {
	in, out := a.ratio()
	at := float32(position)
	if a.halfPixel {
		at += 0.5
	}
	return float32(at * (float32(in) / float32(out)))
}

// nearest follows GetNearestNeighbor.
func (a resizing) nearest(positions []int64, out int64) []int64 {
	round := math.Floor
	if a.alignCorners {
		round = math.Round
	}
	return append(positions, min(int64(round(float64(a.scaled(out)))), a.in-1))
}

// floatNeighbours follows ComputeInterpolationValues.
func (a resizing) floatNeighbours(positions []int64, out int64) []int64 {
	at := a.scaled(out)
	if a.halfPixel {
		at -= 0.5
	}
	return append(positions, max(int64(math.Floor(float64(at))), 0), min(int64(math.Ceil(float64(at))), a.in-1))
}

// integerNeighbours follows ComputeInterpolationValuesInteger.
func (a resizing) integerNeighbours(positions []int64, out int64) []int64 {
	const unit = 1 << 10
	numerator, denominator := a.ratio()
	scale := (unit*numerator + denominator/2) / denominator
	at := out * scale
	if a.halfPixel {
		at += scale/2 - unit/2
	}
	return append(positions, max(at/unit, 0), min((at+unit-1)/unit, a.in-1))
}
